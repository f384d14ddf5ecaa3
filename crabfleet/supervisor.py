"""`crabfleet up`, `join` and `down`. Imports no Django: it only runs processes that do."""

import asyncio
import os
import select
import shutil
import signal
import socket
from collections.abc import Callable
from contextlib import suppress

from admin_policy.datadir import ADDRESS_VARIABLE, BOOTSTRAP_VARIABLE, DataDir
from crabfleet import environment, machine_settings, ports
from crabfleet.installation import command_for, create, manage, sign_in_link
from crabfleet.platforms import CannotRun, require_linux
from crabfleet.processes import Child, stop_children, stop_lock_holder
from crabfleet.ssh import addresses
from sessions.host.paths import HostFiles
from sessions.host.probe import NoSandbox, find_bubblewrap
from sessions.wire import logs, unix

CELERY = ["celery", "--quiet", "--app", "crabfleet.celery"]
WORKER_OPTIONS = ["--pool=threads", "--concurrency=16", "--without-gossip", "--without-mingle"]
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def say(message: str) -> None:
    with suppress(OSError):  # The terminal may have been closed.
        print(message, flush=True)


def up(data: DataDir, port: int) -> None:
    public_url = _check_before_start(data)
    with ports.listen(port) as listener, ports.listen_for_ssh(say) as ssh_listener:
        _prepare(data, public_url or f"http://127.0.0.1:{listener.getsockname()[1]}")
        held = listener.fileno()
        webs = [
            Child(data, f"web{number or ''}", _web(held, for_host=number == 0), (held,))
            for number in range(machine_settings.web_processes())
        ]
        ours = [
            *webs,
            _worker(data, "celery"),
            Child(data, "beat", [*CELERY, "beat"], can_wait=True),
        ]
        if ssh_listener:
            held = ssh_listener.fileno()
            command = ["ssh-gateway", f"--data-dir={data.root}", f"--listener-fd={held}"]
            ours.insert(0, Child(data, "ssh", ["crabfleet.cli", *command], (held,), can_wait=True))
        _supervise(data, ours, lambda: _welcome(data, ssh_listener))


def join(data: DataDir) -> None:
    """Its web process serves only its own host, so no order or report crosses the network."""
    _prepare(data, _check_before_start(data), "--joining")
    ours = [Child(data, "web", _web(None, for_host=True)), _worker(data)]
    name = f"{machine_settings.name()}, at {machine_settings.address()}"
    _supervise(data, ours, lambda: say(f"This machine has joined the fleet as {name}."))


def _check_before_start(data: DataDir) -> str:
    """Returns the public address."""
    require_linux()
    if shutil.which("git") is None:
        raise CannotRun("Crabfleet needs git. Install it with your package manager.")
    _refuse_second(data)
    try:
        os.environ[ADDRESS_VARIABLE] = machine_settings.address()
        machine_settings.web_processes()
        return environment.public_url()
    except environment.BadSetting as error:
        raise CannotRun(error) from error


def _prepare(data: DataDir, url: str, *options: str) -> None:
    lock = unix.try_lock(create(data).run_file("up.lock"))
    if lock is None:
        raise CannotRun(f"Crabfleet is already starting or stopping on {data.root}.")
    unix.sign_lock(lock)
    data.run_file("url").write_text(url)
    if chosen := os.environ.get(BOOTSTRAP_VARIABLE, "").strip():
        data.replace_secret("bootstrap-token", chosen)
    try:
        if machine_settings.runs_sandboxes():
            find_bubblewrap()
    except NoSandbox as obstacle:
        say(f"{obstacle}\nSessions will wait until that is done; no restart is needed.\n")
    say("Preparing the database…")
    if notice := manage(data, "prepare", *options):
        say(notice)


def _web(listener: int | None, *, for_host: bool) -> list[str]:
    public = [] if listener is None else [f"--listener={listener}"]
    return ["crabfleet.webserver", *public, *(["--for-host"] if for_host else [])]


def _worker(data: DataDir, *shared_queues: str) -> Child:
    own = [data.machine_id().hex] if machine_settings.address() else []
    queues = f"--queues={','.join([*shared_queues, *own])}"
    return Child(
        data, "worker", [*CELERY, "worker", queues, "--without-heartbeat", *WORKER_OPTIONS]
    )


def down(data: DataDir) -> None:
    from sessions.host.server import Host  # Slow to import, and only needed here.

    if not (data.root / "run").is_dir():
        say(f"Crabfleet has never run on {data.root}.")
        return
    host_lock = HostFiles(data).lock
    was_running = stop_lock_holder(data.run_file("up.lock")) | stop_lock_holder(host_lock)
    # This process stands in as the host, so that sessions stop even if there was none.
    locks = [unix.try_lock(data.run_file("up.lock")), unix.try_lock(host_lock)]
    if None in locks:
        raise CannotRun("Crabfleet was started again while it was stopping.")
    for lock in filter(None, locks):
        unix.sign_lock(lock)
    stopped = asyncio.run(Host(data).stop_sessions())
    if stopped:
        say(f"Stopped {_sessions(stopped)}; the work is saved, and shows at the next start.")
    say("Crabfleet is down." if was_running or stopped else "Crabfleet was not running.")


def _refuse_second(data: DataDir) -> None:
    lock = data.root / "run" / "up.lock"
    if lock.exists() and (holder := unix.lock_holder(lock)):
        raise CannotRun(
            f"Crabfleet is already running on {data.root}, as process {holder}.\n"
            f"`{command_for(data, 'link')}` prints its sign-in link. "
            "For a second server, choose another --data-dir and --port."
        )


def _welcome(data: DataDir, ssh_listener: socket.socket | None) -> None:
    say(f"Crabfleet is running, with its data in {data.root}\n")
    if logs.goes_to_journal():  # Which others can read.
        say("`crabfleet link` prints the sign-in link.")
    else:
        say(f"Sign in: {sign_in_link(data)}\n")
    if ssh_listener:
        say(f"To work over SSH, link your key: {addresses.link_command(ssh_listener)}\n")
    if environment.trusted_proxy():
        name_owner = f"{command_for(data, 'allow')} YOU --role owner"
        say(f"Through the trusted proxy, no token is used. Name an owner with:\n{name_owner}\n")


def _supervise(data: DataDir, ours: list[Child], announce: Callable[[], None]) -> None:
    files = HostFiles(data)
    stop_lock_holder(files.lock)  # One left by an earlier `up` may run older code.
    if machine_settings.address():
        ports.require_own_address()
    for stale in [files.web_socket, *data.folder("run").glob("relay-*.sock")]:
        stale.unlink(missing_ok=True)
    host = Child(data, "host", ["sessions.host"], outlives_us=True)

    signals, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wake)
    for number in (*STOP_SIGNALS, signal.SIGCHLD):
        signal.signal(number, lambda *_: None)
    ready = False
    while True:
        for child in (host, *ours):
            if (ready or not child.can_wait) and (news := child.tend()):
                say(news)
        if not ready and files.web_socket.exists():
            ready = True
            announce()
        waiting = not ready or any(child.process is None for child in (host, *ours))
        signalled, _, _ = select.select([signals], [], [], 0.05 if waiting else None)
        if signalled and set(os.read(signals, 256)) & set(STOP_SIGNALS):
            break

    stop_children(ours)
    if live := len(files.session_ids()):
        host.tend()
        say(
            f"\n{_sessions(live).capitalize()} and the host are still running. "
            "Start Crabfleet again to return to them, or stop them with:\n"
            + command_for(data, "down")
        )
    else:
        stop_children([host])


def _sessions(count: int) -> str:
    return f"{count} session{'' if count == 1 else 's'}"
