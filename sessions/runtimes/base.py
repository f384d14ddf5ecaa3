"""What the actions on a session need from its runtime. The docstrings are the contract."""

from typing import Protocol, get_args

from django.utils.module_loading import import_string

from admin_policy.models import User
from sessions.models import Backend, Runtime, Session
from sessions.runtimes.config import Capability

# By name, since each of them uses the actions that use this.
IMPLEMENTATIONS = {
    Backend.SANDBOX: "sessions.runtimes.sandbox.SandboxRuntime",
    Backend.ADAPTER: "sessions.runtimes.adapter.lifecycle.AdapterRuntime",
    Backend.ACTIONS: "sessions.runtimes.actions.work.ActionsRuntime",
}
CAPABILITIES: tuple[str, ...] = get_args(Capability)


class SessionRuntime(Protocol):
    """`start` and `stop` are called in a transaction, and wait for nothing outside it."""

    def start(self, session: Session) -> None:
        """Have a new session started, once the transaction commits."""

    def stop(self, session: Session, actor: User | None) -> None:
        """It is `stopping`, and stays so until whatever it holds has been released."""

    def look(self, session: Session) -> None:
        """Someone is reading it, so make up soon for any news that was lost."""

    def capabilities(self, session: Session) -> dict[str, bool]:
        """Each of CAPABILITIES. Makes no query."""


def runtime_of(session: Session) -> SessionRuntime:
    runtime: SessionRuntime = import_string(IMPLEMENTATIONS[Backend(session.backend)])()
    return runtime


def all_but(*lacking: str) -> dict[str, bool]:
    return {name: name not in lacking for name in CAPABILITIES}


def usual_capabilities(session: Session) -> dict[str, bool]:
    """Only a crabbox has a screen."""
    return all_but() if session.runtime == Runtime.CRABBOX else all_but("vnc", "desktop")
