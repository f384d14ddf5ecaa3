"""Redrawing the visible rows of a libghostty terminal, cell by cell.

Its own formatter suits scrollback, but on a full-screen program's display it drops rows that
hold only a background, and lets a colour run on across cells that were skipped.
"""

from typing import Any, NamedTuple

from pyghostty import Terminal, ffi, lib
from pyghostty.core import init_sized

ATTRIBUTES = {
    "bold": "1",
    "faint": "2",
    "italic": "3",
    "blink": "5",
    "inverse": "7",
    "invisible": "8",
    "strikethrough": "9",
    "overline": "53",
}
FOREGROUND, BACKGROUND, UNDERLINE = 38, 48, 58
MAX_GRAPHEME = 64


class Cell(NamedTuple):
    text: str
    style: str


EMPTY = Cell(" ", "0")


def draw_rows(terminal: Terminal) -> str:
    """Output that draws the visible rows on a blank screen of the same size."""
    cols, rows = terminal.size
    parts = []
    style = EMPTY.style
    continues = False
    for y in range(rows):
        reference = terminal.ref(0, y)
        cells = _cells(reference, cols)
        wraps = y < rows - 1 and _wraps(reference)
        # A wrapped row is written to its edge and runs on, so it stays one line when copied.
        while not wraps and len(cells) > continues and cells[-1] == EMPTY:
            cells.pop()
        if cells and not continues:
            parts.append(f"\x1b[{y + 1}H")
        for cell in cells:
            if cell.style != style:
                style = cell.style
                parts.append(f"\x1b[{style}m")
            parts.append(cell.text)
        continues = wraps
    return "".join(parts) + "\x1b[0m"


def _wraps(reference: Any) -> bool:
    row, wraps = ffi.new("GhosttyRow*"), ffi.new("bool*")
    lib.ghostty_grid_ref_row(reference, row)
    lib.ghostty_row_get(row[0], lib.GHOSTTY_ROW_DATA_WRAP, wraps)
    return bool(wraps[0])


def _cells(reference: Any, cols: int) -> list[Cell]:
    raw = ffi.new("GhosttyCell*")
    seen = {0: EMPTY}
    cells = []
    for reference.x in range(cols):
        lib.ghostty_grid_ref_cell(reference, raw)
        cell = seen.get(raw[0])
        if cell is None:
            cell = _cell(reference, raw[0])
            if len(cell.text) < 2:  # Longer clusters are stored apart from the raw value.
                seen[raw[0]] = cell
        cells.append(cell)
    return cells


def _cell(reference: Any, raw: int) -> Cell:
    def read(name: str, kind: str = "int") -> Any:
        value = ffi.new(f"{kind}*")
        lib.ghostty_cell_get(raw, getattr(lib, f"GHOSTTY_CELL_DATA_{name}"), value)
        return value[0] if kind != "GhosttyColorRgb" else (value.r, value.g, value.b)

    content = read("CONTENT_TAG")
    if content == lib.GHOSTTY_CELL_CONTENT_BG_COLOR_PALETTE:
        return Cell(" ", f"0;{_palette(BACKGROUND, read('COLOR_PALETTE', 'uint8_t'))}")
    if content == lib.GHOSTTY_CELL_CONTENT_BG_COLOR_RGB:
        return Cell(" ", f"0;{_rgb(BACKGROUND, *read('COLOR_RGB', 'GhosttyColorRgb'))}")
    style = _style(reference) if read("HAS_STYLING", "bool") else EMPTY.style
    if read("WIDE") in (lib.GHOSTTY_CELL_WIDE_SPACER_TAIL, lib.GHOSTTY_CELL_WIDE_SPACER_HEAD):
        return Cell("", style)
    codepoints, count = ffi.new("uint32_t[]", MAX_GRAPHEME), ffi.new("size_t*")
    too_long = lib.ghostty_grid_ref_graphemes(reference, codepoints, MAX_GRAPHEME, count)
    text = map(chr, [read("CODEPOINT", "uint32_t")] if too_long else codepoints[0 : count[0]])
    return Cell("".join(text) or " ", style)


def _style(reference: Any) -> str:
    style = init_sized("GhosttyStyle")
    lib.ghostty_grid_ref_style(reference, style)
    codes = ["0", *(code for name, code in ATTRIBUTES.items() if getattr(style, name))]
    if style.underline:
        codes.append("4" if style.underline == 1 else f"4:{style.underline}")
    colours = {
        FOREGROUND: style.fg_color,
        BACKGROUND: style.bg_color,
        UNDERLINE: style.underline_color,
    }
    for layer, colour in colours.items():
        if colour.tag == lib.GHOSTTY_STYLE_COLOR_PALETTE:
            codes.append(_palette(layer, colour.value.palette))
        elif colour.tag == lib.GHOSTTY_STYLE_COLOR_RGB:
            codes.append(_rgb(layer, colour.value.rgb.r, colour.value.rgb.g, colour.value.rgb.b))
    return ";".join(codes)


def _palette(layer: int, index: int) -> str:
    return f"{layer};5;{index}"


def _rgb(layer: int, red: int, green: int, blue: int) -> str:
    return f"{layer};2;{red};{green};{blue}"
