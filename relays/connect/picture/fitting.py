"""A viewer may ask for another size. The picture is fitted to it; the monitor stays as it is."""

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from relays.connect.picture.pixels import channels
from relays.connect.screens import Frame
from relays.rfb.host_messages import Rect


class Fitting:
    def __init__(self) -> None:
        self.size: tuple[int, int] | None = None
        self._screen = self._place = Rect(0, 0, 1, 1)
        self._scaler = VideoReformatter()

    def fit(self, frame: Frame) -> Frame:
        """Centred, in proportion, and never enlarged."""
        screen = Rect(0, 0, frame.shape[1], frame.shape[0])
        width, height = self.size or screen[2:]
        scale = min(width / screen.width, height / screen.height, 1)
        inner_width, inner_height = (max(1, round(side * scale)) for side in screen[2:])
        left, top = (width - inner_width) // 2, (height - inner_height) // 2
        self._screen, self._place = screen, Rect(left, top, inner_width, inner_height)
        if (width, height) == screen[2:]:
            return frame
        if scale < 1:
            picture = av.VideoFrame.from_numpy_buffer(channels(frame), format="bgra")
            scaled = self._scaler.reformat(picture, inner_width, inner_height, interpolation="AREA")
            frame = scaled.to_ndarray().view(np.uint32)[..., 0]
        fitted = np.zeros((height, width), np.uint32)
        fitted[self._place.slices] = frame
        return fitted

    def to_screen(self, x: int, y: int) -> tuple[int, int]:
        return _mapped(x, y, self._place, self._screen)

    def to_viewer(self, x: int, y: int) -> tuple[int, int]:
        return _mapped(x, y, self._screen, self._place)


def _mapped(x: int, y: int, source: Rect, target: Rect) -> tuple[int, int]:
    x = min(max(x - source.x, 0), source.width - 1)
    y = min(max(y - source.y, 0), source.height - 1)
    return (
        target.x + x * target.width // source.width,
        target.y + y * target.height // source.height,
    )
