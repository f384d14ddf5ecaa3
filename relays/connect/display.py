"""One screen, and the viewers that share its frames."""

import asyncio
from typing import TYPE_CHECKING

import numpy as np

from relays.connect.picture.fitting import Fitting
from relays.connect.screens import Cursor, Frame, Screen
from relays.rfb.host_messages import ResizeStatus

if TYPE_CHECKING:
    from relays.connect.share import Share
    from relays.connect.viewer import Viewer

MOST_VIEWERS = 4
MOST_PIXELS = 7680 * 4320


class Display:
    def __init__(self, share: "Share", screen: Screen, name: str, *, primary: bool) -> None:
        self.screen = screen
        self.name = name
        self.primary = primary
        self.viewers: set[Viewer] = set()
        self.fitting = Fitting()
        self._share = share
        self._frame: Frame = np.zeros((0, 0), np.uint32)
        self._stale = True
        self._grabbing = asyncio.Lock()
        self._cursor: Cursor | None = None
        screen.watch(self)

    @property
    def title(self) -> str:
        """RFB has no other way to tell a viewer why its keys do nothing."""
        return f"{self.name} (view only)" if self._share.view_only else self.name

    def seat(self, viewer: "Viewer") -> str | None:
        if len(self.viewers) >= MOST_VIEWERS:
            return f"This display already has {MOST_VIEWERS} viewers."
        self.viewers.add(viewer)
        return None

    def unseat(self, viewer: "Viewer") -> None:
        self.viewers.discard(viewer)
        if not self.viewers and self.fitting.size:
            self.fitting.size = None
            self.picture_changed()

    async def frame(self) -> Frame:
        """The same object for as long as nothing has changed."""
        async with self._grabbing:
            if self._stale:
                self._stale = False
                try:
                    self._frame = await asyncio.to_thread(self._grab)
                except BaseException:
                    self._stale = True
                    raise
        return self._frame

    def cursor(self) -> Cursor:
        self._cursor = self._cursor or self.screen.cursor()
        return self._cursor

    def pointer(self) -> tuple[int, int]:
        return self.fitting.to_viewer(*self.screen.pointer())

    def resize(self, width: int, height: int) -> ResizeStatus:
        if self._share.view_only:
            return ResizeStatus.FORBIDDEN
        if len(self.viewers) > 1 or not width or not height:
            return ResizeStatus.INVALID
        if width * height > MOST_PIXELS:
            return ResizeStatus.TOO_LARGE
        self.fitting.size = (width, height)
        self.picture_changed()
        return ResizeStatus.DONE

    def picture_changed(self) -> None:
        self._stale = True
        self._wake_viewers()

    def cursor_changed(self) -> None:
        self._cursor = None
        self._wake_viewers()

    def clipboard_changed(self) -> None:
        if self.primary:
            self._share.clipboard.host_changed()

    def screen_lost(self) -> None:
        self._share.stop("The display has closed.")

    def _grab(self) -> Frame:
        return self.fitting.fit(self.screen.grab())

    def _wake_viewers(self) -> None:
        for viewer in self.viewers:
            viewer.updates.wake()
