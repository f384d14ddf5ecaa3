from tarfile import TarError
from typing import Any

from django.core.management import BaseCommand, CommandError
from django.db import Error, connection

from admin_policy.text import one_line


class Operation(BaseCommand):
    """Run by the `crabfleet` command of the same purpose, which shows one line for a failure."""

    requires_system_checks = []

    def run_from_argv(self, argv: list[str]) -> None:
        # One connection throughout keeps its settings, and says why it cannot be made.
        connection.settings_dict["OPTIONS"].pop("pool", None)
        super().run_from_argv(argv)

    def execute(self, *args: Any, **options: Any) -> str | None:
        try:
            return super().execute(*args, **options)
        except Error as error:
            raise CommandError(f"The database failed: {one_line(str(error), 500)}") from error
        except (OSError, TarError) as error:
            raise CommandError(one_line(str(error), 500)) from error

    def warn(self, message: str) -> None:
        self.stdout.write(message)
