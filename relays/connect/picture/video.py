"""H.264 and HEVC, as one full-frame rectangle for each update."""

import struct
from fractions import Fraction
from typing import NamedTuple

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from relays.connect.picture.pixels import channels
from relays.connect.screens import Frame
from relays.rfb.host_messages import Rect
from relays.rfb.protocol import Encoding

RESET_DECODERS, HEVC_FULL_CHROMA = 2, 4
# Both encoders read these. The stream is reliable, so no key frame is needed after the first.
COMMON = "colormatrix=bt709:colorprim=bt709:transfer=iec61966-2-1:scenecut=0"
X264 = f"{COMMON}:keyint=infinite:subme=1:8x8dct=1:deblock=0,0:cabac=1:psy=0"
X265 = f"{COMMON}:keyint=-1:log-level=none"


class VideoFormat(NamedTuple):
    encoding: Encoding
    full_chroma: bool
    sliced: bool  # For several threads. noVNC's own decoder takes only one slice to a frame.
    crf: int
    shape: tuple[int, ...]


class Video:
    def __init__(self) -> None:
        self._format: VideoFormat | None = None
        self._reformatter = VideoReformatter()
        self._count = 0

    def restart(self) -> None:
        self._format = None

    def encode(self, frame: Frame, wanted: VideoFormat) -> bytes:
        height, width = frame.shape
        if height % 2 or width % 2:  # 4:2:0 needs even sides. The viewer crops.
            frame = np.pad(frame, ((0, height % 2), (0, width % 2)), "edge")
        flags = HEVC_FULL_CHROMA if wanted[:2] == (Encoding.HEVC, True) else 0
        if wanted != self._format:
            self._format, self._encoder = wanted, _open(wanted, *frame.shape)
            flags |= RESET_DECODERS
        picture = self._reformatter.reformat(
            av.VideoFrame.from_numpy_buffer(channels(frame), format="bgra"),
            format=self._encoder.pix_fmt,
            dst_colorspace=Colorspace.ITU709,
            dst_color_range=ColorRange.JPEG,
            threads=1,
        )
        picture.pts = self._count = self._count + 1
        data = b"".join(map(bytes, self._encoder.encode(picture)))
        envelope = struct.pack(">II", len(data), flags)
        return Rect(0, 0, width, height).encoded(wanted.encoding, envelope + data)


def _open(wanted: VideoFormat, height: int, width: int) -> av.VideoCodecContext:
    name, parameters = ("x265", X265) if wanted.encoding == Encoding.HEVC else ("x264", X264)
    encoder = av.CodecContext.create(f"lib{name}", "w")
    assert isinstance(encoder, av.VideoCodecContext)
    encoder.width, encoder.height = width, height
    encoder.pix_fmt = "yuv444p" if wanted.full_chroma else "yuv420p"
    encoder.thread_type, encoder.thread_count = "SLICE", 0 if wanted.sliced else 1
    encoder.color_range = ColorRange.JPEG
    encoder.time_base, encoder.framerate = Fraction(1, 30), Fraction(30)
    encoder.options = {
        "preset": "ultrafast",
        "tune": "zerolatency",
        "crf": str(wanted.crf),
        f"{name}-params": parameters,
    }
    return encoder
