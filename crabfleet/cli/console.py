"""Where a command's user is: at this machine's terminal, or at the far end of an SSH channel."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import NamedTuple

import typer

from admin_policy.text import printable


class Styled(NamedTuple):
    text: str
    colour: str | None = None
    bold: bool = False


class Console(ABC):
    is_local: bool
    """Whether this machine's files, environment and browser are the user's own."""
    input_is_terminal: bool
    output_is_terminal: bool
    plain = False
    newline = "\n"

    @abstractmethod
    def write(self, data: bytes, *, error: bool = False) -> None:
        """As it is. Text goes through `say`."""

    @abstractmethod
    async def drain(self) -> None:
        """Wait until there is room for more output."""

    @abstractmethod
    async def read(self) -> bytes:
        """Some input, or none once it has ended."""

    @abstractmethod
    def size(self) -> tuple[int, int]:
        """Columns and rows, or zeros where there is no terminal."""

    @abstractmethod
    def raw(self, resized: Callable[[], None]) -> AbstractContextManager[None]:
        """For as long as this lasts, every key can be read as it is typed, Ctrl-C included."""

    def say(self, *parts: str | Styled, error: bool = False) -> None:
        """One or more lines, less any control characters."""
        line = "".join(map(self._drawn, parts)) + "\n"
        self.write(line.replace("\n", self.newline).encode(), error=error)

    def warn(self, text: str) -> None:
        self.say(text, error=True)

    def _drawn(self, part: str | Styled) -> str:
        if isinstance(part, str):
            return printable(part)
        if self.plain or not self.output_is_terminal or not (part.colour or part.bold):
            return printable(part.text)
        return typer.style(printable(part.text), fg=part.colour, bold=part.bold or None)
