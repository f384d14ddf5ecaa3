"""What the back ends share."""

from typing import Any

import numpy as np
from mss import MSS

from relays.connect.screens import SAMPLE_RATE, SOUND_BLOCK, Cursor, Frame, Sound
from relays.rfb.host_messages import Rect


def capture(camera: MSS, area: Rect) -> Frame:
    shot = camera.grab((area.x, area.y, area.x + area.width, area.y + area.height))
    return np.frombuffer(shot.raw, np.uint32).reshape(shot.height, shot.width)


def arrow() -> Cursor:
    """For screens whose real cursor cannot be read."""
    y, x = np.mgrid[:17, :12]
    outline = (x <= y) & (x + 2 * y <= 32)
    inside = (x > 0) & (x < y) & (x + 2 * y < 30)
    return Cursor(np.select([inside, outline], [0xFF000000, 0xFFFFFFFF]).astype(np.uint32), 0, 0)


def speakers() -> Sound:
    import soundcard  # Importing it connects to the sound server.

    speaker = soundcard.default_speaker()
    loopbacks: list[Any] = [
        each
        for each in soundcard.all_microphones(include_loopback=True)
        if each.isloopback and each.id in (speaker.id, f"{speaker.id}.monitor")
    ]
    if not loopbacks:
        raise OSError("this system cannot record what its speakers play")
    with loopbacks[0].recorder(SAMPLE_RATE, channels=2, blocksize=SOUND_BLOCK) as recorder:
        while True:
            yield recorder.record(SOUND_BLOCK).astype(np.float32)
