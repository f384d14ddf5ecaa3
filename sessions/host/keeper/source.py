"""Where a terminal's output comes from and its input goes: a PTY, a runner or an adapter."""

from abc import ABC, abstractmethod
from typing import Protocol

NOT_TAKING_INPUT = "the terminal is not taking input"


class Receipt(Protocol):
    def __call__(self, delivered: bool | None, why: str = NOT_TAKING_INPUT, /) -> None:
        """None means that nobody can say whether it was."""


class Undelivered(Exception):
    def __init__(self, why: str, *, for_certain: bool = True) -> None:
        super().__init__(why)
        self.for_certain = for_certain


class Source(ABC):
    generation = ""
    """Changes when another program takes the far end. Input never crosses such a change."""
    answers_queries = False
    """Whether the keeper is the terminal that the program asks about itself."""
    is_resizable = True

    @abstractmethod
    def write(self, data: bytes, done: Receipt | None = None) -> None:
        """Receipts are given in the order of the writes."""

    @abstractmethod
    def set_reading(self, reading: bool) -> None: ...

    def resize(self, cols: int, rows: int) -> None:
        """The screen has this size now."""

    async def reach(self) -> None:
        """Someone is about to use it. Raises Undelivered."""

    def greeting(self) -> bytes:
        """Link messages for a viewer who has just come."""
        return b""

    def flush(self) -> None:
        """Pass on whatever the screen has been fed and its viewers have not."""

    def drain(self) -> None:
        """Publish the output that is waiting, and refuse the input."""

    def close(self) -> None:
        """Nothing more is read or written."""
