from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand
from django.urls import reverse


class Command(BaseCommand):
    help = "Crabfleet has no passwords, so this shows how to sign in as the owner."

    def handle(self, *args: Any, **options: Any) -> None:
        self.stdout.write(
            f"Crabfleet has no passwords. To be its owner, open {reverse('login')} "
            f"and enter this token:\n{settings.DATA_DIR.bootstrap_token()}"
        )
