"""What differs between two frames. The unit is a cell: 64 pixels of one row."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from relays.connect.screens import Frame
from relays.rfb.host_messages import Rect

CELL = 64
BAND = 16  # Rows that are grouped into one rectangle.
SAMPLED_COLUMNS = 6
FEWEST_SCROLLED_CELLS = 100
WEIGHTS = np.random.default_rng(0).integers(2**63, size=CELL, dtype=np.uint64) | np.uint64(1)

Cells = NDArray[np.bool_]


class Scroll(NamedTuple):
    target: Rect
    source_y: int
    cells: tuple[slice, slice]  # The target's.
    still_changed: Cells  # Within those, after the copy.


def cell_shape(frame: Frame) -> tuple[int, int]:
    return frame.shape[0], -(-frame.shape[1] // CELL)


def cells_of(rect: Rect) -> tuple[slice, slice]:
    return rect.slices[0], slice(rect.x // CELL, -(-(rect.x + rect.width) // CELL))


def changed_cells(old: Frame, new: Frame) -> Cells:
    rows, columns = cell_shape(new)
    differs = np.zeros((rows, columns * CELL), np.bool_)
    np.not_equal(old, new, out=differs[:, : new.shape[1]])
    cells: Cells = np.packbits(differs).view(np.uint64).reshape(rows, columns) != 0
    return cells


def rectangles(cells: Cells, width: int) -> list[Rect]:
    """Few rectangles that cover the cells."""
    if not cells.any():
        return []
    bands = np.logical_or.reduceat(cells, np.arange(0, len(cells), BAND))
    edges = np.diff(bands, axis=1, prepend=False, append=False)
    band_of, column_of = (each.tolist() for each in np.nonzero(edges))
    tops: dict[tuple[int, int, int], int] = {}  # (band after the last, left, right): first band
    for band, left, right in zip(band_of[::2], column_of[::2], column_of[1::2], strict=True):
        tops[band + 1, left, right] = tops.pop((band, left, right), band)
    found = []
    for (bottom, left, right), top in tops.items():
        first, end = _extent(cells[top * BAND : bottom * BAND, left:right].any(axis=1))
        found.append(_pixels(top * BAND + first, top * BAND + end, left, right, width))
    return found


def find_scroll(old: Frame, new: Frame, changed: Cells) -> Scroll | None:
    """The vertical copy that leaves the least to send, if one is worth making."""
    if np.count_nonzero(changed) < FEWEST_SCROLLED_CELLS:
        return None
    shift = _likely_shift(old, new, changed)
    if not shift:
        return None
    start, stop = max(0, -shift), min(len(new), len(new) - shift)
    after = changed_cells(old[start + shift : stop + shift], new[start:stop])
    gain = changed[start:stop].astype(np.int8) - after
    left, right = _best_run(gain.sum(axis=0))
    top, bottom = _best_run(gain[:, left:right].sum(axis=1))
    if gain[top:bottom, left:right].sum() < FEWEST_SCROLLED_CELLS:
        return None
    target = _pixels(start + top, start + bottom, left, right, new.shape[1])
    return Scroll(target, target.y + shift, cells_of(target), after[top:bottom, left:right])


def _likely_shift(old: Frame, new: Frame, changed: Cells) -> int:
    """Cells that occur once in each frame vote for how far they have moved."""
    busy = np.flatnonzero(changed.sum(axis=0) >= BAND)
    votes: Counter[int] = Counter()
    for column in busy[:: len(busy) // SAMPLED_COLUMNS + 1]:
        strip = slice(column * CELL, (column + 1) * CELL)
        old_sums, old_rows = _distinct_rows(old[:, strip])
        new_sums, new_rows = _distinct_rows(new[:, strip])
        _, was, now = np.intersect1d(old_sums, new_sums, assume_unique=True, return_indices=True)
        votes.update((old_rows[was] - new_rows[now]).tolist())
    del votes[0]
    return next((shift for shift, count in votes.most_common(1) if count >= 4), 0)


def _distinct_rows(strip: Frame) -> tuple[NDArray[np.uint64], NDArray[np.intp]]:
    sums = strip.astype(np.uint64) @ WEIGHTS[: strip.shape[1]]
    values, rows, counts = np.unique(sums, return_index=True, return_counts=True)
    return values[counts == 1], rows[counts == 1]


def _best_run(gains: NDArray[np.int64]) -> tuple[int, int]:
    """The stretch with the greatest sum."""
    totals = np.concatenate([[0], np.cumsum(gains)])
    end = int(np.argmax(totals - np.minimum.accumulate(totals)))
    return int(np.argmin(totals[: end + 1])), end


def _extent(flags: NDArray[np.bool_] | np.bool_) -> tuple[int, int]:
    marked = np.flatnonzero(flags)
    return int(marked[0]), int(marked[-1]) + 1


def _pixels(top: int, bottom: int, left: int, right: int, width: int) -> Rect:
    return Rect(left * CELL, top, min(right * CELL, width) - left * CELL, bottom - top)
