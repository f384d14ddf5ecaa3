"""The keeper's own copy of the terminal, kept by libghostty."""

import re
from collections.abc import Callable

from pyghostty import Terminal, ffi, lib

from admin_policy.text import one_line
from sessions.host.keeper.snapshot import flowing_text, snapshot

DEFAULT_SIZE = (120, 34)
# About 4,000 lines. A limit in lines would make parsing four times slower.
SCROLLBACK_BYTES = 4 * 1024 * 1024
LONGEST_SEQUENCE = 64 * 1024
# What programs are told when they ask; static/js/terminal/view.js draws with the same two.
FOREGROUND, BACKGROUND = (0xD6, 0xDA, 0xE1), (0x0E, 0x10, 0x14)
BRACKETED_PASTE = 2004
CANCEL = b"\x18"
QUERY = re.compile(
    rb"\x1b(?:Z|\[(?:\??\d*n|[>=]?0?c|\?u|>0?q|\??\d+\$p)"
    rb"|(?:\](?:4;\d+|1[012]);\?|P[$+]q[^\x1b\x07]*)(?:\x07|\x1b\\))"
)


class Screen:
    def __init__(
        self, answer: Callable[[bytes], None], bell: Callable[[], None] = lambda: None
    ) -> None:
        """`answer` takes the replies to a program's queries, such as the cursor's position."""
        self._answer = answer
        self._replies: list[bytes] = []
        self._last_line: str | None = None
        self._in_ground = ffi.new("bool*", True)
        self._terminal = terminal = Terminal(*DEFAULT_SIZE, fg=FOREGROUND, bg=BACKGROUND)
        terminal.on_reply(self._replies.append)
        self._bell = ffi.callback("GhosttyTerminalBellFn", lambda *_: bell())
        for name, value in {
            "BELL": self._bell,
            "SCROLLBACK_MAX_LINES": ffi.NULL,
            "SCROLLBACK_MAX_BYTES": ffi.new("size_t*", SCROLLBACK_BYTES),
            "CONTINUATION_MAX_BYTES": ffi.new("size_t*", LONGEST_SEQUENCE),
            "KITTY_IMAGE_STORAGE_LIMIT": ffi.new("uint64_t*", 0),
        }.items():
            option = getattr(lib, f"GHOSTTY_TERMINAL_OPT_{name}")
            lib.ghostty_terminal_set(terminal._t[0], option, value)

    @property
    def size(self) -> tuple[int, int]:
        cols, rows = self._terminal.size
        return cols, rows

    @property
    def title(self) -> str:
        title = ffi.new("GhosttyString*")
        lib.ghostty_terminal_get(self._terminal._t[0], lib.GHOSTTY_TERMINAL_DATA_TITLE, title)
        return (
            str(ffi.buffer(title.ptr, title.len)[:].decode(errors="replace")) if title.len else ""
        )

    @property
    def takes_pastes(self) -> bool:
        """Shells and agents turn this on while they wait for a line."""
        return bool(self._terminal.mode(BRACKETED_PASTE))

    @property
    def is_full_screen(self) -> bool:
        return bool(self._terminal.get("active_screen", "int"))

    def visible_text(self) -> str:
        return str(self._terminal.text())

    def resize(self, cols: int, rows: int) -> None:
        self._terminal.resize(cols, rows)
        self._last_line = None

    def feed(self, output: bytes) -> bytes:
        """Take in output, and return it without the queries that have been answered here.

        Passed on, each would be answered again by every viewer's terminal.
        """
        terminal, self._last_line = self._terminal, None
        head = b""
        if not self._in_ground[0]:
            used = terminal.feed_until_ground(output)
            used = len(output) if used is None else used
            # Viewers already have the start of a split query, so theirs is cancelled.
            head, output = CANCEL if self._replies else output[:used], output[used:]
        terminal.feed(output)
        lib.ghostty_terminal_get(
            terminal._t[0], lib.GHOSTTY_TERMINAL_DATA_VT_GROUND, self._in_ground
        )
        if self._replies:
            self._answer(b"".join(self._replies))
            self._replies.clear()
            output = QUERY.sub(b"", output)
        return head + output

    def snapshot(self, *, history: bool = True) -> bytes:
        return snapshot(self._terminal, history=history)

    def flowing_text(self) -> bytes:
        return flowing_text(self._terminal)

    def keys_to_submit(self, line: bytes) -> bytes:
        """Codex takes an Enter that comes with other text as pasted, unless the paste is marked."""
        if not self.takes_pastes:
            return line
        text = line.lstrip(b"\x15").rstrip(b"\r\n")
        clear, _, ending = line.partition(text)
        return b"%s\x1b[200~%s\x1b[201~%s" % (clear, text, ending)

    def last_line(self) -> str:
        """The latest line of output, which is above the cursor: its own line is a prompt."""
        if self._last_line is None:
            lines = self.visible_text().split("\n")
            row = self._terminal.cursor[1]
            candidates = [*reversed(lines[:row]), *lines[row:]]
            latest = next((line for line in candidates if re.search(r"\w", line)), "")
            self._last_line = one_line(latest, 200)
        return self._last_line

    def modes_off(self) -> bytes:
        """Output that undoes what a full-screen program leaves on when it is killed."""
        # Its last picture would vanish with the alternate screen, so it joins the scrollback.
        leave = b"\x1b[?1049l\x1b[0m" + self.flowing_text() if self.is_full_screen else b""
        mouse_and_paste = b"\x1b[?1000;1002;1003;1004;1006;1007;2004;2026l"
        keys_and_layout = b"\x1b[=0u\x1b[?1l\x1b[?7;25h\x1b7\x1b[r\x1b8\x1b[0m"
        return CANCEL + mouse_and_paste + keys_and_layout + leave
