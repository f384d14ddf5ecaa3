from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from admin_policy import allowlist
from admin_policy.entries import clean_entry
from admin_policy.errors import Refusal
from admin_policy.inputs import clean_choice
from admin_policy.models import Role


class Command(BaseCommand):
    help = "Add people to the allowlist. Behind a trusted proxy, this names the first owner."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("entries", nargs="+", help="@login, @org/team, or an email address")
        parser.add_argument("--role", default=Role.MAINTAINER)

    def handle(self, *args: Any, entries: list[str], role: str, **options: Any) -> None:
        try:
            role = clean_choice(role, "role", Role.values)
            saved = allowlist.add_entries(
                dict.fromkeys(map(clean_entry, entries), role), actor=None
            )
        except Refusal as refusal:
            raise CommandError(refusal) from refusal
        for entry in saved:
            self.stdout.write(f"{entry} is allowed as {entry.role}.")
