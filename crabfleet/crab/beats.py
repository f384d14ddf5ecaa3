"""One beat of an entered repo, and one pull from a watched one."""

import time
from pathlib import Path

from crabfleet.crab.health import check_health
from crabfleet.crab.home import Home
from crabfleet.crab.outputs import pull_outputs
from sessions.manifests.reader import read_repo
from sessions.manifests.replies import Beat, Health, Place, Watch
from sessions.manifests.shapes import Repo

# Every beat does both. Any other action would be the repo's own code.
BUILT_IN_ACTIONS = ("check_service_health", "submit_status_tile")
TRIGGERS = ("port.change", "dependency.restart")


def repo_at(place: Place) -> Repo:
    return read_repo(Path(place.path), place.name)


def beat(home: Home, place: Place, cause: str) -> Beat:
    repo = repo_at(place)
    health = check_health(repo)
    triggers = [each for each in repo.tick.triggers if each in TRIGGERS]
    skipped = [each for each in repo.tick.on_tick if each not in BUILT_IN_ACTIONS]
    with home.locked():
        last = home.record(home.tick_file(place), Beat)
        count = last.count + 1 if last else 1
        record = Beat(
            place.name, place.path, health, repo.tick.heartbeat, count, cause, triggers, skipped
        )
        if place in home.state().stack:  # It may have been left meanwhile.
            home.write(home.tick_file(place), record)
    return record


def pull(home: Home, place: Place) -> Watch:
    repo = repo_at(place)
    intervals = [repo.tick.heartbeat, *(push.interval for push in repo.io.pushes if push.interval)]
    record = Watch(place.name, place.path, check_health(repo), min(intervals), pull_outputs(repo))
    with home.locked():
        if place in home.state().watching:
            home.write(home.watch_file(place), record)
    return record


def current_beat(home: Home, place: Place, grace: float = 0) -> Beat:
    last = home.record(home.tick_file(place), Beat)
    return last if last and _is_fresh(last, grace) else beat(home, place, "heartbeat")


def current_pull(home: Home, place: Place, grace: float = 0) -> Watch:
    last = home.record(home.watch_file(place), Watch)
    return last if last and _is_fresh(last, grace) else pull(home, place)


def fired_trigger(last: Beat, now: Health) -> str:
    was_ok = {(check.kind, check.name): check.ok for check in last.health.checks}
    for check in now.checks:
        changed = was_ok.get((check.kind, check.name), check.ok) != check.ok
        if changed and check.kind in ("port", "dependency"):
            if check.kind == "dependency" and check.ok and "dependency.restart" in last.triggers:
                return "dependency.restart"
            if "port.change" in last.triggers:
                return "port.change"
    return ""


def _is_fresh(record: Beat | Watch, grace: float) -> bool:
    return 0 <= time.time() - record.health.checked_at < record.interval + grace
