from typing import Any

from crabfleet.operations.base_command import Operation
from crabfleet.operations.moving import move


class Command(Operation):
    help = "The work of `crabfleet move`."

    def handle(self, *args: Any, **options: Any) -> str:
        return move(self.warn)
