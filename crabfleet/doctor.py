"""Trying each part of the server, and saying how to mend any that does not work."""

import time
import uuid
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import timedelta
from functools import partial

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
from sessions.wire.calls import CheckSandbox, Sync

WORKER_SECONDS = 5
LATE = timedelta(minutes=2)
MACHINES_AT_ONCE = 16
RESTART = "Restart `crabfleet up`, and read logs/{}.log in the data directory."
FIXES = {
    "sandbox": f"Do what that says. If the host is silent: {RESTART.format('host')}",
    "agents": "Install Crabfleet again.",
    "keys": "Run `crabfleet setup` in a terminal: it asks for one.",
    "database": "Check the data directory's disk. `crabfleet up` migrates.",
    "broker": RESTART.format("worker"),
    "storage": "Check the data directory's disk, or CRABFLEET_STORAGE_URL.",
    "beat": RESTART.format("beat"),
    "machines": "See Admin > Machines, and the logs on that machine.",
}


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
    """Each machine makes its sandbox while the rest is tried. Those threads use no database."""
    here, with_images = placement.here(), Repo.objects.offered().exclude(image="").exists()
    with ThreadPoolExecutor(MACHINES_AT_ONCE) as pool:
        own = pool.submit(_sandbox_on, here, with_images)
        others = {
            machine: pool.submit(_sandbox_on, machine, with_images)
            for machine in (Machine.objects.exclude(pk=here.pk) if settings.MACHINE_ADDRESS else [])
        }
        checks = [
            _tried("agents", _agents),
            _tried("keys", partial(_keys, user)),
            _tried("database", _database),
            _tried("broker", _broker),
            _tried("storage", _storage),
            _tried("beat", _beat),
        ]
        checks.insert(0, _tried("sandbox", own.result))
        if settings.MACHINE_ADDRESS:
            checks.append(_tried("machines", partial(_machines, others)))
    return Report(checks=checks)


def _tried(name: str, trial: Callable[[], str]) -> Check:
    try:
        return Check(name=name, ok=True, detail=trial())
    except Exception as error:  # Whatever breaks is the finding.
        return Check(name=name, ok=False, detail=one_line(str(error), 1000), fix=FIXES[name])


def _sandbox_on(machine: Machine, with_images: bool) -> str:
    if not machine.runs_sandboxes:
        call_host(Sync(session_ids=[]), machine)
        return "left to other machines"
    return f"made with {call_host(CheckSandbox(with_images=with_images), machine)}"


def _machines(others: dict[Machine, Future[str]]) -> str:
    for machine, sandbox in others.items():
        try:
            sandbox.result()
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
        time.sleep(0.005)
    return "a worker took a task"


def _storage() -> str:
    readiness.try_storage()
    return "written to and read back"


def _beat() -> str:
    record = Reconciliation.objects.first()
    if record is None or (age := timezone.now() - record.last_run_at) > LATE:
        raise Fault("the reconciler has not run in the last two minutes")
    return f"the reconciler ran {age.total_seconds():.0f} s ago"
