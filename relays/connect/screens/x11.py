"""X11: the server reports damage, so an idle screen is never looked at."""

import asyncio
import os
import subprocess
from typing import Any

import numpy as np
import xcffib
from mss import MSS, ScreenShotError
from xcffib import damage, randr, xfixes, xproto, xtest

from relays.connect.errors import CannotShare
from relays.connect.screens import Cursor, Frame, Sound, Watcher
from relays.connect.screens.common import capture, speakers
from relays.connect.screens.x11_keyboard import Keyboard
from relays.rfb.host_messages import Rect

BUTTON_PRESS, BUTTON_RELEASE, MOTION = 4, 5, 6
XCLIP = ["xclip", "-selection", "clipboard"]
XCLIP_SECONDS = 3


def screens() -> list["X11Screen"]:
    try:
        first = X11Screen(0)
    except xcffib.ConnectionException as error:
        raise CannotShare(
            f"Cannot use the X display {os.environ['DISPLAY']}. "
            "It must be running, with the DAMAGE, RANDR, XFIXES and XTEST extensions."
        ) from error
    except ScreenShotError as error:
        raise CannotShare(f"This X display cannot be captured: {error}") from error
    return [first, *map(X11Screen, range(1, len(first.monitors())))]


class X11Screen:
    def __init__(self, position: int) -> None:
        self._x: Any = xcffib.Connection()  # type: ignore[no-untyped-call]
        screen = self._x.get_setup().roots[self._x.pref_screen]
        if screen.root_depth != 24:
            raise CannotShare(f"The display has {screen.root_depth}-bit colour; it needs 24.")
        self._root = screen.root
        self._x(xfixes.key).QueryVersion(4, 0).reply()
        self._x(damage.key).QueryVersion(1, 1).reply()
        self._x(randr.key).QueryVersion(1, 5).reply()
        self._damage = self._x.generate_id()
        self._name = list(self.monitors())[position]
        self._area = self.monitors().get(self._name)
        self._camera = MSS()
        self._keyboard = Keyboard(self._x, self._root)

    def monitors(self) -> dict[int, Rect]:
        found = self._x(randr.key).GetMonitors(self._root, True).reply().monitors
        ordered = sorted(found, key=lambda each: (not each.primary, each.x, each.y))
        root = self._x.core.GetGeometry(self._root).reply()
        areas = {each.name: Rect(each.x, each.y, each.width, each.height) for each in ordered}
        return areas or {0: Rect(0, 0, root.width, root.height)}

    def watch(self, watcher: Watcher) -> None:
        self._watcher = watcher
        self._loop = asyncio.get_running_loop()
        clipboard = self._x.core.InternAtom(False, 9, "CLIPBOARD").reply().atom
        fixes = self._x(xfixes.key)
        fixes.SelectSelectionInput(
            self._root, clipboard, xfixes.SelectionEventMask.SetSelectionOwner
        )
        fixes.SelectCursorInput(self._root, xfixes.CursorNotifyMask.DisplayCursor)
        self._x.core.ChangeWindowAttributes(
            self._root, xproto.CW.EventMask, [xproto.EventMask.StructureNotify]
        )
        self._x(damage.key).Create(self._damage, self._root, damage.ReportLevel.BoundingBox)
        self._descriptor = self._x.get_file_descriptor()
        self._loop.add_reader(self._descriptor, self._read_events)
        self._flush()

    def grab(self) -> Frame:
        # Checked, so that it is done before the capture: no change can fall between the two.
        self._x(damage.key).Subtract(self._damage, 0, 0, is_checked=True).check()
        try:
            return self._capture()
        except ScreenShotError:  # The resolution has changed, and mss keeps to the first one.
            self._camera.close()
            self._camera, self._area = MSS(), self.monitors().get(self._name)
            return self._capture()
        finally:
            self._loop.call_soon_threadsafe(self._read_events)

    def cursor(self) -> Cursor:
        image = self._x(xfixes.key).GetCursorImage().reply()
        self._flush()
        pixels = np.frombuffer(image.cursor_image.buf(), np.uint32)
        return Cursor(pixels.reshape(image.height, image.width), image.xhot, image.yhot)

    def pointer(self) -> tuple[int, int]:
        place = self._x.core.QueryPointer(self._root).reply()
        self._flush()
        left, top = self._area[:2] if self._area else (0, 0)
        return place.root_x - left, place.root_y - top

    def point(self, x: int, y: int) -> None:
        if area := self._area:
            self._x(xtest.key).FakeInput(MOTION, 0, 0, self._root, area.x + x, area.y + y, 0)
            self._flush()

    def click(self, button: int, down: bool) -> None:
        self._x(xtest.key).FakeInput(
            BUTTON_PRESS if down else BUTTON_RELEASE, button, 0, 0, 0, 0, 0
        )
        self._flush()

    def press(self, keysym: int, down: bool) -> None:
        self._keyboard.press(keysym, down)
        self._flush()

    def read_clipboard(self) -> str | None:
        command = [*XCLIP, "-out", "-target", "UTF8_STRING"]
        result = subprocess.run(command, capture_output=True, timeout=XCLIP_SECONDS)
        return None if result.returncode else result.stdout.decode(errors="replace")

    def write_clipboard(self, text: str) -> None:
        # xclip stays behind to own the selection, so it must not hold our pipes.
        quiet = subprocess.DEVNULL
        subprocess.run(
            XCLIP, input=text.encode(), stdout=quiet, stderr=quiet, timeout=XCLIP_SECONDS
        )

    def sound(self) -> Sound:
        return speakers()

    def close(self) -> None:
        self._loop.remove_reader(self._descriptor)
        if not self._x.has_error():
            self._keyboard.restore()

    def _capture(self) -> Frame:
        # An unplugged monitor goes black, so that it never shows an unshared one.
        area = self._area
        return capture(self._camera, area) if area else np.zeros((480, 640), np.uint32)

    def _flush(self) -> None:
        self._x.flush()
        # Talking to the server may have moved events from the socket into xcb's own queue.
        self._loop.call_soon(self._read_events)

    def _read_events(self) -> None:
        try:
            while event := self._x.poll_for_event():
                self._handle(event)
        except xcffib.ConnectionException:
            self._loop.remove_reader(self._descriptor)
            self._watcher.screen_lost()

    def _handle(self, event: Any) -> None:
        match event:
            case damage.NotifyEvent() if self._overlaps(event.area):
                self._watcher.picture_changed()
            case xfixes.CursorNotifyEvent():
                self._watcher.cursor_changed()
            case xfixes.SelectionNotifyEvent():
                self._watcher.clipboard_changed()
            case xproto.MappingNotifyEvent():
                self._keyboard.layout_changed()
            case xproto.ConfigureNotifyEvent():
                self._area = self.monitors().get(self._name)
                self._watcher.picture_changed()

    def _overlaps(self, box: Any) -> bool:
        area = self._area
        return bool(
            area
            and -box.width < box.x - area.x < area.width
            and -box.height < box.y - area.y < area.height
        )
