"""Viewers send symbols, and X takes key codes."""

from typing import Any

from xcffib import xproto, xtest

KEY_PRESS, KEY_RELEASE = 2, 3
SHIFT_KEYS = (0xFFE1, 0xFFE2)
# Caps Lock, Num Lock and AltGr have had their effect on the symbols that the viewer sends.
ALREADY_APPLIED = (0xFFE5, 0xFF7F, 0xFE03, 0xFF7E)
FUNCTION_KEYS = range(0xFE00, 0x10000)
KEYPAD_NUMBERS = range(0xFFAC, 0xFFBA)


class Keyboard:
    def __init__(self, connection: Any, root: int) -> None:
        self._x = connection
        self._root = root
        self._layout: dict[int, list[int]] = {}  # The symbols on each key code.
        self._held: dict[int, int] = {}
        self._borrowed: list[int] = []  # Spare key codes that we gave a symbol, oldest first.

    def layout_changed(self) -> None:
        self._layout = {}

    def press(self, keysym: int, down: bool) -> None:
        if not down:
            if code := self._held.pop(keysym, None):
                self._send(code, False)
        elif keysym and keysym not in ALREADY_APPLIED:
            self._layout = self._layout or self._read_layout()
            if code := self._find(keysym) or self._borrow(keysym):
                self._held[keysym] = code
                self._strike(code, keysym)

    def restore(self) -> None:
        for code in self._borrowed:
            self._bind(code, 0)
        self._x.core.GetInputFocus().reply()  # Waits until the server has done it all.

    def _strike(self, code: int, keysym: int) -> None:
        """Press the key with Shift as the symbol needs it, then put Shift back."""
        modifiers = self._x.core.QueryPointer(self._root).reply().mask
        shifted = bool(modifiers & xproto.ModMask.Shift)
        if self._wants_shift(code, keysym, modifiers) in (None, shifted):
            self._send(code, True)
            return
        held = [self._held[each] for each in SHIFT_KEYS if each in self._held]
        shifts = held if shifted else [self._find(SHIFT_KEYS[0])]
        for shift in filter(None, shifts):
            self._send(shift, not shifted)
        self._send(code, True)
        for shift in filter(None, shifts):
            self._send(shift, shifted)

    def _wants_shift(self, code: int, keysym: int, modifiers: int) -> bool | None:
        """None when either will do."""
        plain, upper = self._layout[code][:2]
        if upper in (0, plain):
            return None
        if upper in KEYPAD_NUMBERS:
            return (keysym == upper) != bool(modifiers & xproto.ModMask._2)
        if keysym in FUNCTION_KEYS:
            return None
        is_letter = plain < 0x100 and upper < 0x100 and chr(plain).upper() == chr(upper)
        return (keysym == upper) != (is_letter and bool(modifiers & xproto.ModMask.Lock))

    def _find(self, keysym: int) -> int | None:
        keys = self._layout.items()
        codes = (code for level in (0, 1) for code, symbols in keys if symbols[level] == keysym)
        return next(codes, None)

    def _borrow(self, keysym: int) -> int | None:
        spare = [code for code, symbols in self._layout.items() if not any(symbols)]
        code = next(iter(spare + self._borrowed), None)
        if code:
            self._borrowed = [*(each for each in self._borrowed if each != code), code]
            self._layout[code] = [keysym, keysym]
            self._bind(code, keysym)
        return code

    def _bind(self, code: int, keysym: int) -> None:
        self._x.core.ChangeKeyboardMapping(1, code, 2, [keysym, keysym])

    def _read_layout(self) -> dict[int, list[int]]:
        setup = self._x.get_setup()
        codes = range(setup.min_keycode, setup.max_keycode + 1)
        reply = self._x.core.GetKeyboardMapping(codes.start, len(codes)).reply()
        step = reply.keysyms_per_keycode
        return {
            code: reply.keysyms[row * step : (row + 1) * step] for row, code in enumerate(codes)
        }

    def _send(self, code: int, down: bool) -> None:
        self._x(xtest.key).FakeInput(KEY_PRESS if down else KEY_RELEASE, code, 0, 0, 0, 0, 0)
