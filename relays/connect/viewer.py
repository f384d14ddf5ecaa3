"""One RFB session, from the handshake on."""

import asyncio
import struct
from typing import TYPE_CHECKING

from relays.connect.channel import Channel
from relays.connect.controls import Controls
from relays.connect.display import Display
from relays.connect.folder import FolderSession
from relays.connect.picture.pixels import PixelFormat
from relays.connect.updates import Updates
from relays.rfb import clipboard, folder_messages, host_messages
from relays.rfb.framing import Framer, encodings_in
from relays.rfb.protocol import Encoding, Mode, ProtocolError, Type

if TYPE_CHECKING:
    from relays.connect.share import Share

MOST_QUEUED_SOUND = 16  # Packets. A viewer that is further behind gets a gap, not a delay.


class Viewer:
    def __init__(self, share: "Share", display: Display, channel: Channel) -> None:
        self.updates = Updates(channel, display)
        self._share = share
        self._display = display
        self._channel = channel
        self._controls = Controls(display)
        self._clipboard = clipboard.Exchange()
        self._folder = FolderSession(share.folder) if share.folder else None
        self._news: dict[str, bytes] = {}  # By subject: only the latest word on each matters.
        self._sound: list[bytes] = []
        self._has_news = asyncio.Event()

    async def run(self, round_trip: float) -> None:
        size = struct.pack(">HH", *await self.updates.begin(round_trip))
        name = host_messages.with_length(self._display.name.encode())
        await self._channel.send(size + PixelFormat().packed() + name)
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self.updates.run())
                tasks.create_task(self._send_news())
                await self._read()
        finally:
            self._controls.release()
            if self._folder:
                await asyncio.to_thread(self._folder.close)

    @property
    def wants_sound(self) -> bool:
        return self._display.primary and Encoding.AUDIO in self.updates.offered

    def sound_changed(self, message: bytes) -> None:
        self._sound.clear()
        self._tell("sound", message)

    def play(self, packet: bytes) -> None:
        self._sound = [*self._sound[1 - MOST_QUEUED_SOUND :], packet]
        self._has_news.set()

    def copied(self, text: str) -> None:
        if text != self._clipboard.text:
            self._tell("clipboard", self._clipboard.offer(text))

    def view_only_changed(self) -> None:
        self._controls.release()
        self._offer_folder()
        self.updates.wake()

    def _tell(self, subject: str, message: bytes) -> None:
        self._news[subject] = message
        self._has_news.set()

    async def _send_news(self) -> None:
        while await self._has_news.wait():
            self._has_news.clear()
            messages = [*self._news.values(), *self._sound]
            self._news, self._sound = {}, []
            await self._channel.send(b"".join(messages))

    async def _read(self) -> None:
        framer = Framer()
        while True:
            for message in framer.feed(await self._channel.read()):
                await self._handle(message)

    async def _handle(self, message: bytes) -> None:
        match message[0]:
            case Type.SET_PIXEL_FORMAT:
                await self.updates.set_pixel_format(PixelFormat.parse(message[4:]))
            case Type.SET_ENCODINGS:
                await self._set_encodings(encodings_in(message))
            case Type.UPDATE_REQUEST:
                await self.updates.request(incremental=bool(message[1]))
            case Type.CONTINUOUS_UPDATES:
                await self.updates.set_continuous(bool(message[1]))
            case Type.FENCE:
                await self.updates.fence(int.from_bytes(message[4:8]), message[9:])
            case Type.RESIZE:
                await self.updates.resize(*struct.unpack_from(">2xHH", message))
            case Type.QUALITY:
                if message[1] > max(Mode):
                    raise ProtocolError(f"Unknown quality {message[1]}.")
                await self.updates.set_mode(Mode(message[1]))
            case Type.KEY if not self._share.view_only:
                self._controls.key(int.from_bytes(message[4:]), bool(message[1]))
            case Type.POINTER if not self._share.view_only:
                buttons, x, y = struct.unpack(">xBHH", message)
                self.updates.pointer = self._controls.pointer(buttons, x, y)
            case Type.CLIPBOARD:
                reply, text = self._clipboard.receive(message)
                await self._channel.send(reply)
                if text is not None:
                    await self._share.clipboard.viewer_copied(text)
            case Type.FOLDER:
                await self._use_folder(folder_messages.parse(message))

    async def _set_encodings(self, encodings: list[int]) -> None:
        new = set(encodings) - self.updates.offered
        await self.updates.set_encodings(encodings)
        if Encoding.EXTENDED_CLIPBOARD in new:
            await self._channel.send(self._clipboard.extend())
        if Encoding.QUALITY_CONTROL in new:
            self._tell("quality", host_messages.QUALITY_OFFER)
        if Encoding.FOLDER in new:
            self._offer_folder()
        self._share.update_listeners()

    def _offer_folder(self) -> None:
        if self._share.folder and Encoding.FOLDER in self.updates.offered:
            name, writable = self._share.folder.name, self._share.takes_uploads
            self._tell("folder", folder_messages.offer(name, writable=writable))

    async def _use_folder(self, request: folder_messages.Request) -> None:
        if self._folder:
            reply = await asyncio.to_thread(self._folder.answer, request, self._share.takes_uploads)
        else:
            reply = folder_messages.error(request, "No folder is shared.")
        await self._channel.send(reply)
