from pathlib import Path
from typing import Any

from django.core.management import CommandParser

from crabfleet.operations.backing_up import back_up
from crabfleet.operations.base_command import Operation


class Command(Operation):
    help = "The work of `crabfleet backup`."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, *args: Any, file: Path, **options: Any) -> str:
        return back_up(file, self.warn)
