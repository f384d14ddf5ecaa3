SCRIPT_SECONDS = 30
HTTP_SECONDS = 10
MAX_OUTPUT_BYTES = 256 * 1024

# Exit codes, as shells and timeout(1) use them.
TIMED_OUT = 124
CANNOT_RUN = 126
NOT_FOUND = 127


class Capture:
    """The start of a stream of any length."""

    def __init__(self) -> None:
        self._kept = bytearray()
        self.truncated = False

    def add(self, chunk: bytes) -> None:
        room = MAX_OUTPUT_BYTES - len(self._kept)
        self._kept += chunk[:room]
        self.truncated |= len(chunk) > room

    @property
    def text(self) -> str:
        return self._kept.decode(errors="replace")
