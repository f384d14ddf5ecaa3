"""What is being shared, with whom, and the switches that the person at the machine holds."""

import asyncio
import logging
from pathlib import Path

from relays.connect.audio import Audio
from relays.connect.channel import Channel
from relays.connect.clipboard import Clipboard
from relays.connect.display import Display
from relays.connect.door import Door, Refused
from relays.connect.screens import Screen
from relays.connect.viewer import Viewer
from relays.rfb.protocol import ProtocolError

logger = logging.getLogger(__name__)


class Share:
    def __init__(
        self,
        screens: list[Screen],
        name: str,
        door: Door,
        *,
        folder: Path | None = None,
        uploads: bool = True,
    ) -> None:
        self.door = door
        self.folder = folder
        self.view_only = False
        self.audio_on = False
        self.stopped: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()
        self.clipboard = Clipboard(self, screens[0])
        self._uploads = uploads
        self._audio = Audio(screens[0])
        self._sessions: set[asyncio.Task[None]] = set()
        self.displays = [
            Display(self, screen, f"{name} ({index + 1})" if index else name, primary=not index)
            for index, screen in enumerate(screens)
        ]

    @property
    def viewers(self) -> set[Viewer]:
        return {viewer for display in self.displays for viewer in display.viewers}

    @property
    def takes_uploads(self) -> bool:
        return self._uploads and not self.view_only

    def set_view_only(self, view_only: bool) -> None:
        self.view_only = view_only
        for viewer in self.viewers:
            viewer.view_only_changed()

    def set_audio(self, on: bool) -> None:
        self.audio_on = on
        self.update_listeners()

    def update_listeners(self) -> None:
        listening = {viewer for viewer in self.viewers if self.audio_on and viewer.wants_sound}
        self._audio.set_listeners(listening)

    def stop(self, problem: str | None = None) -> None:
        if not self.stopped.done():
            self.stopped.set_result(problem)

    def serve(
        self, display: Display, channel: Channel, *, relayed: bool = False
    ) -> asyncio.Task[None]:
        session = asyncio.create_task(self._serve(display, channel, relayed))
        self._sessions.add(session)
        session.add_done_callback(self._sessions.discard)
        return session

    async def close(self) -> None:
        for session in self._sessions:
            session.cancel()
        await asyncio.gather(*self._sessions, return_exceptions=True)
        for display in self.displays:
            display.screen.close()

    async def _serve(self, display: Display, channel: Channel, relayed: bool) -> None:
        viewer = Viewer(self, display, channel)
        who = f"{channel.peer} ({channel.transport})"
        try:
            round_trip = await self.door.admit(
                channel, lambda: display.seat(viewer), relayed=relayed
            )
            logger.info("%s is viewing %s.", who, display.name)
            await viewer.run(round_trip)
        except* (Refused, ProtocolError) as errors:
            logger.warning("%s was turned away: %s", who, errors.exceptions[0])
        except* (ConnectionError, TimeoutError):
            pass
        except* Exception:
            logger.exception("The session with %s failed.", who)
        finally:
            if viewer in display.viewers:
                display.unseat(viewer)
                self.update_listeners()
                logger.info("%s has left %s.", who, display.name)
