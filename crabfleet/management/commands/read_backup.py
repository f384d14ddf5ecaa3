from pathlib import Path
from typing import Any

from django.core.management import CommandParser

from crabfleet.operations.base_command import Operation
from crabfleet.operations.restoring import restore


class Command(Operation):
    help = "The work of `crabfleet restore`."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, *args: Any, file: Path, **options: Any) -> str:
        return restore(file, self.warn)
