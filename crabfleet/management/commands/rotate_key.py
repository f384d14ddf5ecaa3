from typing import Any

from crabfleet.operations.base_command import Operation
from crabfleet.operations.keys import rotate


class Command(Operation):
    help = "The work of `crabfleet rotate-key`."

    def handle(self, *args: Any, **options: Any) -> str:
        return rotate()
