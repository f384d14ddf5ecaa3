"""The detached process that beats for all entered repos and pulls from all watched ones.

It holds `heartbeat.lock` for life, so a free lock means that it has died.
"""

import os
import sys
import time
from dataclasses import dataclass

from filelock import BaseFileLock, FileLock, Timeout

from crabfleet.crab.beats import beat, current_beat, current_pull, fired_trigger, repo_at
from crabfleet.crab.health import check_health
from crabfleet.crab.home import Home

POLL_SECONDS = 1
POLLS_PER_TRIGGER_CHECK = 3


@dataclass
class Holder:
    pid: int


def keep_alive(home: Home) -> int | None:
    """Start the heartbeat if it is needed and not running. Returns its process id."""
    if not _is_needed(home):
        return None
    with home.locked():
        lock = _life_lock(home)
        if _take(lock):
            lock.release()
            home.write(home.heartbeat_file, Holder(_spawn(home)))
        return _holder(home)


def run(home: Home) -> None:
    lock = _life_lock(home)
    if not _is_needed(home):
        return
    with home.locked():
        if not _take(lock):  # Two shells may each have started one.
            return
        home.write(home.heartbeat_file, Holder(os.getpid()))
    polls = 0
    while home.state_file.exists():
        with home.locked():
            if not _is_needed(home) or _holder(home) != os.getpid():
                lock.release()  # Under the state's lock, so that no `enter` counts on us.
                return
        polls += 1
        _do_what_is_due(home, check_triggers=polls % POLLS_PER_TRIGGER_CHECK == 0)
        time.sleep(POLL_SECONDS)


def _do_what_is_due(home: Home, check_triggers: bool) -> None:
    state = home.state()
    for place in state.stack:
        last = current_beat(home, place)
        wanted = check_triggers and last.triggers
        if wanted and (trigger := fired_trigger(last, check_health(repo_at(place)))):
            beat(home, place, trigger)
    for place in state.watching:
        current_pull(home, place)


def _spawn(home: Home) -> int:
    import subprocess

    detached = 0
    if sys.platform == "win32":
        detached = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
    with (home.folder / "heartbeat.log").open("ab") as log:
        return subprocess.Popen(
            # -P and a neutral folder: no module of a repo's may be imported.
            [sys.executable, "-P", "-m", "crabfleet.crab.heartbeat"],
            cwd=home.folder.anchor,
            env={**os.environ, "CRAB_HOME": str(home.folder)},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
            creationflags=detached,
        ).pid


def _is_needed(home: Home) -> bool:
    state = home.state()
    return bool(state.stack or state.watching)


def _holder(home: Home) -> int | None:
    holder = home.record(home.heartbeat_file, Holder)
    return holder.pid if holder else None


def _life_lock(home: Home) -> BaseFileLock:
    return FileLock(home.folder / "heartbeat.lock")


def _take(lock: BaseFileLock) -> bool:
    try:
        lock.acquire(blocking=False)
    except Timeout:
        return False
    return True


if __name__ == "__main__":
    run(Home())
