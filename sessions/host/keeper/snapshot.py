"""Terminal bytes that give a new viewer the scrollback, screen, cursor and modes as they are."""

import re
from collections.abc import Callable
from typing import Any

from pyghostty import Terminal, ffi, lib
from pyghostty._ffi import check
from pyghostty.core import init_sized

from sessions.host.keeper.rows import draw_rows

BLANK_SCREEN = b"\x1b[0m\x1b[H\x1b[2J"
LEAVE_ALTERNATE, ENTER_ALTERNATE = b"\x1b[?1049l", b"\x1b[?1049h"
# Modes that act when they are set: switching screens, saving the cursor, resizing, asking for
# reports, and holding the display. Replaying them would undo what has just been drawn.
ACTING_MODES = re.compile(rb"\x1b\[\?(?:3|47|1047|1048|1049|2026|2031|2048)[hl]")
CURSOR_MOVE = re.compile(rb"\x1b\[(\d+);(\d+)H")
SCROLLING_REGION = re.compile(rb"\x1b\[(\d+);\d+r")
ORIGIN_MODE = 6
SCREEN_STATE = ("cursor", "style", "kitty_keyboard", "charsets")


def snapshot(terminal: Terminal, *, history: bool = True) -> bytes:
    """For a viewer of the same size."""
    if terminal.get("active_screen", "int") == lib.GHOSTTY_TERMINAL_SCREEN_PRIMARY:
        picture = _primary_screen(terminal, history)
    elif not history:
        picture = ENTER_ALTERNATE + BLANK_SCREEN + draw_rows(terminal).encode()
    else:
        with _copy(terminal) as beneath:  # Looking under the alternate screen discards it.
            beneath.feed(LEAVE_ALTERNATE)
            picture = _primary_screen(beneath, history) + _state(beneath, screen=("cursor",))
        picture += ENTER_ALTERNATE + BLANK_SCREEN + draw_rows(terminal).encode()
    modes = ACTING_MODES.sub(b"", _state(terminal, ("modes", "tabstops")))
    region = _state(terminal, ("scrolling_region", "keyboard"))
    cursor = _state(terminal, screen=SCREEN_STATE)
    if terminal.mode(ORIGIN_MODE) and (top := SCROLLING_REGION.search(region)):
        # The formatter counts rows from the top of the screen; this mode counts from the region.
        above = int(top[1]) - 1
        cursor = CURSOR_MOVE.sub(lambda at: b"\x1b[%d;%sH" % (int(at[1]) - above, at[2]), cursor)
    return picture + modes + region + cursor + _unfinished_sequence(terminal)


def flowing_text(terminal: Terminal) -> bytes:
    """The text and its colours alone, with long lines whole, for a viewer of any size."""
    text = _format(terminal)
    return text + b"\x1b[0m\r\n" if text else b""


def _primary_screen(terminal: Terminal, with_history: bool) -> bytes:
    cols, rows = terminal.size
    history = b""
    if with_history and (count := terminal.get("scrollback_rows", "size_t")):
        lines = _select(terminal, (0, 0), (cols - 1, count - 1), "history")
        # Then scroll it all off the screen, with the blank lines that the formatter trims.
        blank = _blank_rows_ending(terminal, count)
        history = _format(terminal, lines) + b"\x1b[0m" + b"\r\n" * (rows + blank)
    return BLANK_SCREEN + history + draw_rows(terminal).encode()


def _blank_rows_ending(terminal: Terminal, history_rows: int) -> int:
    cols, rows = terminal.size
    blank = 0
    for y in range(history_rows - 1, max(0, history_rows - 1 - rows), -1):
        if _format(terminal, _select(terminal, (0, y), (cols - 1, y), "history")):
            break
        blank += 1
    return blank


def _state(terminal: Terminal, whole: tuple[str, ...] = (), screen: tuple[str, ...] = ()) -> bytes:
    """The sequences that restore the named kinds of state.

    The formatter only ever puts them before or after some text, so that text is cut out again.
    """
    corner = _select(terminal, (0, 0), (0, 0), "active")
    text = _format(terminal, corner)
    dump = _format(terminal, corner, whole, screen)
    return dump.removesuffix(text) if "modes" in whole else dump.removeprefix(text)


def _select(terminal: Terminal, start: tuple[int, int], end: tuple[int, int], area: str) -> Any:
    selection = init_sized("GhosttySelection")
    first, last = terminal.ref(*start, area), terminal.ref(*end, area)
    selection.start, selection.end = first[0], last[0]
    return selection


def _format(
    terminal: Terminal,
    selection: Any = ffi.NULL,
    whole: tuple[str, ...] = (),
    screen: tuple[str, ...] = (),
) -> bytes:
    options = init_sized("GhosttyFormatterTerminalOptions")
    options.emit = lib.GHOSTTY_FORMATTER_FORMAT_VT
    options.unwrap = True
    options.selection = selection
    for name in whole:
        setattr(options.extra, name, True)
    for name in screen:
        setattr(options.extra.screen, name, True)
    formatter = ffi.new("GhosttyFormatter*")
    result = lib.ghostty_formatter_terminal_new(ffi.NULL, formatter, terminal._t[0], options[0])
    check(result, "formatter")
    try:
        return _allocated(lib.ghostty_formatter_format_alloc, formatter[0])
    finally:
        lib.ghostty_formatter_free(formatter[0])


def _unfinished_sequence(terminal: Terminal) -> bytes:
    """The start of a character or escape sequence whose end the viewer is about to get."""
    if terminal.get("vt_ground", "bool"):
        return b""
    return _allocated(lib.ghostty_terminal_continuation_alloc, terminal._t[0])


def _copy(terminal: Terminal) -> Terminal:
    copy = Terminal(*terminal.size)
    encoded = _allocated(lib.ghostty_snapshot_encode_alloc, terminal._t[0])
    decoder, decoded = ffi.new("GhosttySnapshotDecoder*"), ffi.new("GhosttyTerminal*")
    if lib.ghostty_snapshot_decoder_new_buf(ffi.NULL, decoder, encoded, len(encoded)):
        return copy
    if not lib.ghostty_snapshot_decoder_decode(decoder[0], decoded):
        copy.close()
        copy._t, copy._free = decoded, lambda: lib.ghostty_terminal_free(decoded[0])
        copy.feed(b"\x18")  # Cancel any unfinished sequence.
    lib.ghostty_snapshot_decoder_free(decoder[0])
    return copy


def _allocated(produce: Callable[..., int], source: Any) -> bytes:
    """What a libghostty `_alloc` function produces. It declines only inside a huge sequence."""
    start, length = ffi.new("uint8_t**"), ffi.new("size_t*")
    if produce(source, ffi.NULL, start, length) or not length[0]:
        return b""
    content: bytes = ffi.buffer(start[0], length[0])[:]
    lib.ghostty_free(ffi.NULL, start[0], length[0])
    return content
