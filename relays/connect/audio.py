"""The machine's sound as AAC-LC, encoded once for all listeners, and only while there are any."""

import asyncio
import logging
import threading
from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING

import av

from relays.connect.screens import SAMPLE_RATE, Screen, Sound
from relays.rfb import host_messages

if TYPE_CHECKING:
    from relays.connect.viewer import Viewer

BIT_RATE = 128_000
AAC_LC_48_KHZ_STEREO = b"\x11\x90"  # The AudioSpecificConfig.
SETUP = host_messages.audio_setup(2, SAMPLE_RATE, AAC_LC_48_KHZ_STEREO)

logger = logging.getLogger(__name__)


class Audio:
    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._loop = asyncio.get_running_loop()
        self._listeners: set[Viewer] = set()
        self._stop = threading.Event()

    def set_listeners(self, listeners: "set[Viewer]") -> None:
        for viewer in listeners ^ self._listeners:
            viewer.sound_changed(SETUP if viewer in listeners else host_messages.AUDIO_STOP)
        if listeners and not self._listeners:
            self._stop = threading.Event()
            threading.Thread(target=self._record, args=[self._stop], daemon=True).start()
        elif not listeners:
            self._stop.set()
        self._listeners = listeners

    def _record(self, stop: threading.Event) -> None:
        try:
            with closing(self._screen.sound()) as sound:
                for packet in _encoded(sound):
                    if stop.is_set():
                        return
                    self._loop.call_soon_threadsafe(self._play, packet)
        except Exception as error:  # soundcard raises whatever its platform does.
            logger.warning("There is no sound to share: %s", str(error) or "no sound server runs")
            self._loop.call_soon_threadsafe(self.set_listeners, set())

    def _play(self, packet: bytes) -> None:
        for viewer in self._listeners:
            viewer.play(packet)


def _encoded(sound: Sound) -> Iterator[bytes]:
    encoder = av.CodecContext.create("aac", "w")
    encoder.sample_rate, encoder.layout, encoder.format = SAMPLE_RATE, "stereo", "fltp"
    encoder.bit_rate = BIT_RATE
    encoder.options = {"aac_coder": "fast"}
    samples = 0
    for block in sound:
        frame = av.AudioFrame.from_ndarray(block.T.copy(), format="fltp", layout="stereo")
        frame.sample_rate, frame.pts = SAMPLE_RATE, samples
        for packet in encoder.encode(frame):
            yield host_messages.audio_packet(samples * 1000 // SAMPLE_RATE, bytes(packet))
        samples += len(block)
