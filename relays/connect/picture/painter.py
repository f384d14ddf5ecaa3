"""Brings one viewer's picture up to date in the cheapest way that it can decode.

Scrolls are copied, text goes losslessly, photographs as JPEG, and wide motion as video.
Whatever went lossily is sent again exactly once it stands still.
"""

import math
import struct

import numpy as np

from relays.connect.picture import changes
from relays.connect.picture.quality import Quality
from relays.connect.picture.stills import Stills, jpeg_rectangle
from relays.connect.picture.video import Video, VideoFormat
from relays.connect.screens import Frame
from relays.rfb.host_messages import Rect
from relays.rfb.protocol import Encoding, Mode

WIDE_SHARE = 0.1  # Of the screen.
WIDE_UPDATES_BEFORE_VIDEO = 3
MOTION_GAP_SECONDS = 0.5
SMALLEST_JPEG = 4096  # Pixels.
# Refinement goes in small updates, so that new changes do not wait long behind it.
FEWEST_REFINED_CELLS, MOST_REFINED_CELLS = 256, 4096
REFINEMENT_SECONDS = 0.05
BYTES_PER_CELL = 128
JPEG_LEVELS = [15, 30, 40, 50, 60, 70, 80, 86, 92, 98]
EXACT = math.inf


class Painter:
    def __init__(self) -> None:
        self.stills = Stills()
        self.quality = Quality()
        self._video = Video()
        self._wide_updates = 0
        self._last_wide = 0.0
        self._last_size = 0
        self.set_encodings([])
        self.forget()

    def set_encodings(self, encodings: list[int]) -> None:
        self._offered = set(encodings)
        if self._takes_whole_frames():
            self.forget()  # Nothing can be refined any more.
        lossless = (Encoding.TIGHT, Encoding.ZLIB, Encoding.RAW)
        self._lossless = next((e for e in lossless if e in self._offered), Encoding.RAW)
        videos = (Encoding(e) for e in encodings if e in (Encoding.HEVC, Encoding.H264))
        self._first_video = next(videos, None)
        levels = (number - Encoding.JPEG_LEVEL_0 for number in encodings)
        self._best_jpeg = next((JPEG_LEVELS[level] for level in levels if 0 <= level <= 9), None)

    def forget(self) -> None:
        """Assume that the viewer has nothing."""
        self._shown: Frame = np.zeros((0, 0), np.uint32)
        self._blurred_at = np.full((1, 1), EXACT)  # For each cell.
        self._video.restart()

    @property
    def next_refinement(self) -> float:
        return float(self._blurred_at.min()) + self.quality.goal.refine_seconds

    def paint(self, frame: Frame, throughput: float, now: float) -> list[bytes]:
        rectangles = self._paint(frame, throughput, now)
        self._last_size = sum(map(len, rectangles))
        return rectangles

    def _paint(self, frame: Frame, throughput: float, now: float) -> list[bytes]:
        old, self._shown = self._shown, frame
        shape = changes.cell_shape(frame)
        if old.shape != frame.shape:
            changed, self._blurred_at = np.ones(shape, np.bool_), np.full(shape, EXACT)
        else:
            changed = (
                np.zeros(shape, np.bool_) if old is frame else changes.changed_cells(old, frame)
            )
        if self._takes_whole_frames():
            return self._whole_frame(frame, throughput, now) if changed.any() else []

        copies = self._scroll(old, frame, changed) if old.shape == frame.shape else []
        if (
            self._in_motion(changed, throughput, now)
            and self._video_encoding()
            and self._may_blur()
        ):
            self._blurred_at[:] = now
            return self._whole_frame(frame, throughput, now)

        exact: list[bytes] = []
        lossy: list[bytes] = []
        for rect in changes.rectangles(changed, frame.shape[1]):
            if (quality := self._jpeg_quality()) and _is_photograph(frame[rect.slices]):
                lossy += self.stills.jpeg(frame, rect, quality)
                self._blurred_at[changes.cells_of(rect)] = now
            else:
                exact += self._exactly(frame, rect)
        if lossy:
            self.quality.jpeg.adapt(sum(map(len, lossy)), throughput, now)
        return copies + lossy + exact + self._refine(frame, throughput, now)

    def _takes_whole_frames(self) -> bool:
        """The original's viewers decode only video and JPEG, and offer no CopyRect."""
        lossy = {Encoding.TIGHT, Encoding.H264, Encoding.HEVC}
        return Encoding.COPY_RECT not in self._offered and bool(lossy & self._offered)

    def _may_blur(self) -> bool:
        return self.quality.mode != Mode.SHARP and self.stills.pixel_format.bits > 8

    def _jpeg_quality(self) -> int | None:
        if self._best_jpeg and self._lossless == Encoding.TIGHT and self._may_blur():
            return min(self._best_jpeg, self.quality.jpeg.rung)
        return None

    def _video_encoding(self) -> Encoding | None:
        if self.quality.mode == Mode.SMOOTH and Encoding.H264 in self._offered:
            return Encoding.H264  # HEVC takes several times as long to encode.
        return self._first_video

    def _in_motion(self, changed: changes.Cells, throughput: float, now: float) -> bool:
        if np.count_nonzero(changed) < WIDE_SHARE * changed.size:
            return False
        # On a slow link, the time that the last update took is no pause in the motion.
        continues = now - self._last_wide < MOTION_GAP_SECONDS + self._last_size / throughput
        self._wide_updates = self._wide_updates + 1 if continues else 1
        self._last_wide = now
        return self._wide_updates >= WIDE_UPDATES_BEFORE_VIDEO

    def _whole_frame(self, frame: Frame, throughput: float, now: float) -> list[bytes]:
        if encoding := self._video_encoding():
            hevc = encoding == Encoding.HEVC
            flag = Encoding.HEVC_FULL_CHROMA if hevc else Encoding.H264_FULL_CHROMA
            full_chroma = flag in self._offered and self.quality.mode != Mode.SMOOTH
            sliced = Encoding.QUALITY_CONTROL in self._offered  # So it is a Crabfleet viewer.
            ladder = self.quality.crf
            wanted = VideoFormat(encoding, full_chroma, sliced, ladder.rung, frame.shape)
            data = self._video.encode(frame, wanted)
        else:
            ladder = self.quality.jpeg
            data = jpeg_rectangle(frame, Rect(0, 0, frame.shape[1], frame.shape[0]), ladder.rung)
        ladder.adapt(len(data), throughput, now)
        return [data]

    def _scroll(self, old: Frame, frame: Frame, changed: changes.Cells) -> list[bytes]:
        """Clears in `changed` what the copy has put right."""
        scroll = changes.find_scroll(old, frame, changed)
        if scroll is None or Encoding.COPY_RECT not in self._offered:
            return []
        source = scroll.target._replace(y=scroll.source_y)
        changed[scroll.cells] = scroll.still_changed
        self._blurred_at[scroll.cells] = self._blurred_at[changes.cells_of(source)].copy()
        return [scroll.target.encoded(Encoding.COPY_RECT, struct.pack(">HH", source.x, source.y))]

    def _refine(self, frame: Frame, throughput: float, now: float) -> list[bytes]:
        due = self._blurred_at <= now - self.quality.goal.refine_seconds
        affordable = throughput * REFINEMENT_SECONDS / BYTES_PER_CELL
        most = min(max(affordable, FEWEST_REFINED_CELLS), MOST_REFINED_CELLS)
        due[np.cumsum(due.sum(axis=1)) > most] = False
        rects = changes.rectangles(due, frame.shape[1])
        return [data for rect in rects for data in self._exactly(frame, rect)]

    def _exactly(self, frame: Frame, rect: Rect) -> list[bytes]:
        self._blurred_at[changes.cells_of(rect)] = EXACT
        return list(self.stills.lossless(frame, rect, self._lossless))


def _is_photograph(pixels: Frame) -> bool:
    """In text and drawings, most pixels repeat the one on their left."""
    sample = pixels[:: len(pixels) // 32 + 1]
    differing = np.count_nonzero(sample[:, 1:] != sample[:, :-1])
    return pixels.size >= SMALLEST_JPEG and bool(differing > 0.45 * sample.size)
