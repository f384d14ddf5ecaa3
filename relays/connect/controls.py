from typing import TYPE_CHECKING

from relays.rfb.gate import MOST_HELD_KEYS
from relays.rfb.protocol import ProtocolError

if TYPE_CHECKING:
    from relays.connect.display import Display


class Controls:
    """One viewer's keyboard and pointer. It remembers what is down, to let go of it later."""

    def __init__(self, display: "Display") -> None:
        self._display = display
        self._keys: set[int] = set()
        self._buttons = 0

    def key(self, keysym: int, down: bool) -> None:
        if down and len(self._keys) >= MOST_HELD_KEYS:
            raise ProtocolError("Too many keys are held down.")
        (self._keys.add if down else self._keys.discard)(keysym)
        self._display.screen.press(keysym, down)

    def pointer(self, buttons: int, x: int, y: int) -> tuple[int, int]:
        """Returns where it landed, in the viewer's picture."""
        place = self._display.fitting.to_screen(x, y)
        self._display.screen.point(*place)
        self._set_buttons(buttons)
        return self._display.fitting.to_viewer(*place)

    def release(self) -> None:
        for keysym in list(self._keys):
            self.key(keysym, False)
        self._set_buttons(0)

    def _set_buttons(self, buttons: int) -> None:
        changed, self._buttons = buttons ^ self._buttons, buttons
        for bit in range(8):
            if changed >> bit & 1:
                self._display.screen.click(bit + 1, bool(buttons >> bit & 1))
