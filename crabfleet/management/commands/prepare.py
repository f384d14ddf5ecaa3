from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError, CommandParser, call_command
from django.db import OperationalError, connection

from admin_policy.errors import Refusal
from admin_policy.models import User
from sessions import machines

PREPARING = 0x63726163


class Command(BaseCommand):
    help = "Brings the database up to date, and records this machine."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--joining", action="store_true", help="A server must have run first.")

    def handle(self, joining: bool, **options: Any) -> None:
        with _alone():
            tables = set(connection.introspection.table_names())
            if _is_anothers(tables):
                raise CommandError(
                    "DATABASE_URL names a database that holds another program's tables. "
                    "Unset it, or give Crabfleet an empty database of its own."
                )
            if not tables:
                _refuse_to_start_empty()
            if joining and not (tables and settings.MACHINE_ADDRESS):
                raise CommandError(
                    "There is no fleet to join. Start a server first, with `crabfleet up "
                    "--address`, and give this machine its settings and an --address."
                )
            call_command("migrate", verbosity=0, skip_checks=True)
            call_command("createcachetable", verbosity=0)
        try:
            differences = machines.enrol()
        except Refusal as refusal:
            raise CommandError(refusal) from refusal
        if differences:
            names = ", ".join(differences)
            self.stdout.write(f"Other machines have other values for {names}. Make them alike.")


def _refuse_to_start_empty() -> None:
    """A setting that was added or forgotten must not look like the loss of everything."""
    own = settings.DATA_DIR.root / "crabfleet.sqlite3"
    if connection.vendor != "sqlite" and own.exists() and own.stat().st_size:
        raise CommandError(
            f"DATABASE_URL names an empty database, and the fleet's data is in {own}. "
            "Run `crabfleet move` to take it there, or unset DATABASE_URL."
        )
    if connection.vendor == "sqlite" and own.with_name(f"{own.name}.moved").exists():
        own.unlink()  # Connecting has just made it.
        raise CommandError("This fleet's data has moved to PostgreSQL. Set DATABASE_URL.")


def _is_anothers(tables: set[str]) -> bool:
    """A first migration that was cut short leaves only Django's own."""
    others = {name for name in tables if not name.startswith(("django_", "auth_"))}
    return bool(others) and User._meta.db_table not in tables


@contextmanager
def _alone() -> Iterator[None]:
    """Several machines may start at once."""
    if connection.vendor != "postgresql":
        yield
        return
    connection.settings_dict["OPTIONS"].pop("pool")  # A pool hides why it cannot connect.
    try:
        connection.ensure_connection()
    except OperationalError as error:
        cause = str(error).splitlines()[0]
        raise CommandError(f"Cannot reach the database in DATABASE_URL: {cause}") from error
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_lock(%s)", [PREPARING])
    yield
