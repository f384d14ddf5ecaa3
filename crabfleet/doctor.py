"""Trying each part of the server, and saying how to mend any that does not work."""

import time
import uuid
from collections.abc import Callable
from datetime import timedelta

from django.conf import settings
from django.core.cache import cache
from django.db import connection, transaction
from django.utils import timezone

from admin_policy.errors import Unavailable
from admin_policy.json_api import Shape
from admin_policy.models import Policy, Reconciliation, Repo, User
from admin_policy.text import one_line
from crabfleet.operations import readiness
from crabfleet.tasks import answer_doctor
from sessions import catalogue, placement
from sessions.agents import AGENTS
from sessions.agents.providers import PROVIDERS, no_key_message
from sessions.host_client import call_host
from sessions.models import Machine
from sessions.wire.orders import CheckSandbox, Sync

WORKER_SECONDS = 5
LATE = timedelta(minutes=2)


class Check(Shape):
    name: str
    ok: bool
    detail: str
    fix: str = ""


class Report(Shape):
    checks: list[Check]


class Fault(Exception):
    """Carries what is wrong."""


def examine(user: User) -> Report:
    restart = "Restart `crabfleet up`, and read logs/{}.log in the data directory."
    trials: dict[str, tuple[Callable[[], str], str]] = {
        "sandbox": (
            _sandbox,
            f"Do what that says. If the host is silent: {restart.format('host')}",
        ),
        "agents": (_agents, "Install Crabfleet again."),
        "keys": (lambda: _keys(user), "Run `crabfleet setup` in a terminal: it asks for one."),
        "database": (_database, "Check the data directory's disk. `crabfleet up` migrates."),
        "broker": (_broker, restart.format("worker")),
        "storage": (_storage, "Check the data directory's disk, or CRABFLEET_STORAGE_URL."),
        "beat": (_beat, restart.format("beat")),
    }
    if settings.MACHINE_ADDRESS:
        trials["machines"] = _machines, "See Admin > Machines, and the logs on that machine."
    return Report(checks=[_tried(name, *trial) for name, trial in trials.items()])


def _tried(name: str, trial: Callable[[], str], fix: str) -> Check:
    try:
        return Check(name=name, ok=True, detail=trial())
    except Exception as error:  # Whatever breaks is the finding.
        return Check(name=name, ok=False, detail=one_line(str(error), 1000), fix=fix)


def _sandbox() -> str:
    return _sandbox_on(placement.here())


def _sandbox_on(machine: Machine) -> str:
    if not machine.runs_sandboxes:
        call_host(Sync(session_ids=[]), machine)
        return "left to other machines"
    with_images = Repo.objects.offered().exclude(image="").exists()
    return f"made with {call_host(CheckSandbox(with_images=with_images), machine)}"


def _machines() -> str:
    others = Machine.objects.exclude(pk=settings.MACHINE_ID)
    for machine in others:
        try:
            _sandbox_on(machine)
        except Unavailable as error:
            raise Fault(f"{machine}: {error}") from error
    return f"{len(others)} others answer"


def _agents() -> str:
    absent = [name for name, agent in AGENTS.items() if not catalogue.is_installed(agent)]
    present = ", ".join(name for name in catalogue.agents() if name not in absent)
    return present + (
        f"; for more, run `crabfleet agents install {' '.join(absent)}`" if absent else ""
    )


def _keys(user: User) -> str:
    if not (names := catalogue.providers_of(user)):
        raise Fault(no_key_message(list(PROVIDERS.values())))
    return ", ".join(PROVIDERS[name].label for name in names)


def _database() -> str:
    readiness.try_migrations()
    with transaction.atomic():
        Policy.current(lock=True).save()
    return f"{connection.display_name}, written to"


def _broker() -> str:
    answer_doctor.delay(question := f"doctor-{uuid.uuid4().hex}")
    deadline = time.monotonic() + WORKER_SECONDS
    while not cache.get(question):
        if time.monotonic() > deadline:
            raise Fault(f"no worker took a task within {WORKER_SECONDS} seconds")
        time.sleep(0.02)
    return "a worker took a task"


def _storage() -> str:
    readiness.try_storage()
    return "written to and read back"


def _beat() -> str:
    record = Reconciliation.objects.first()
    if record is None or (age := timezone.now() - record.last_run_at) > LATE:
        raise Fault("the reconciler has not run in the last two minutes")
    return f"the reconciler ran {age.total_seconds():.0f} s ago"
