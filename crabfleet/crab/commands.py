"""The commands. Each returns one of the shapes in `sessions/manifests/`, and prints nothing."""

from dataclasses import replace
from pathlib import Path

from crabfleet.crab import beats, heartbeat
from crabfleet.crab.beats import repo_at
from crabfleet.crab.errors import Refused
from crabfleet.crab.home import Home, State
from sessions.manifests.reader import read_repo, scan
from sessions.manifests.replies import Change, Context, Listing, Place, Status, Watch
from sessions.manifests.shapes import Repo, Tool

# How late the heartbeat may be before `status` does the check itself.
GRACE_SECONDS = 3


def enter(home: Home, repo: str) -> Change:
    place, state, added = _add(home, "stack", repo)
    if added:
        beats.beat(home, place, "enter")
    return Change("entered", added, repo_at(place), state.stack)


def leave(home: Home, repo: str | None) -> Change:
    with home.changing() as state:
        if not state.stack:
            raise Refused("no repo is entered")
        place = _among(state.stack, repo, "entered") if repo else state.stack[-1]
        state.stack.remove(place)
        home.tick_file(place).unlink(missing_ok=True)
    return Change("left", True, repo_at(place), state.stack)


def watch(home: Home, repo: str, stop: bool) -> Watch | Change:
    if not stop:
        return beats.pull(home, _add(home, "watching", repo)[0])
    with home.changing() as state:
        state.watching.remove(place := _among(state.watching, repo, "watched"))
        home.watch_file(place).unlink(missing_ok=True)
    return Change("unwatched", True, repo_at(place), state.stack)


def follow(home: Home, repo: str, stop: bool) -> Change:
    if not stop:
        place, state, added = _add(home, "following", repo)
        return Change("followed", added, repo_at(place), state.stack)
    with home.changing() as state:
        state.following.remove(place := _among(state.following, repo, "followed"))
    return Change("unfollowed", True, repo_at(place), state.stack)


def inspect(home: Home, repo: str) -> Repo:
    return read_repo(_folder(home, repo))


def list_repos(home: Home, folder: str) -> Listing:
    path = _path(folder)
    if not path.is_dir():
        raise Refused(f"{folder} is not a folder")
    return Listing(str(path), scan(path))


def whoami(home: Home) -> Context:
    state = home.state()
    current = state.stack[-1] if state.stack else None
    problems = repo_at(current).problems if current else []
    return Context(current, state.stack, state.following, tools_in_reach(state), problems)


def status(home: Home) -> Status:
    state = home.state()
    return Status(
        stack=[beats.current_beat(home, place, GRACE_SECONDS) for place in state.stack],
        watching=[beats.current_pull(home, place, GRACE_SECONDS) for place in state.watching],
        following=state.following,
        tools=tools_in_reach(state),
        heartbeat_pid=heartbeat.keep_alive(home),
        problems=whoami(home).problems,
    )


def tools_in_reach(state: State) -> list[Tool]:
    """Entered repos' tools, the latest winning a name, then followed ones as `repo/tool`."""
    tools: dict[str, Tool] = {}
    for place in reversed(state.stack):
        for tool in repo_at(place).tools:
            tools.setdefault(tool.name.lower(), tool)
    borrowed = [tool for place in state.following for tool in repo_at(place).tools]
    return [*tools.values(), *(replace(each, name=f"{each.repo}/{each.name}") for each in borrowed)]


def _add(home: Home, role: str, repo: str) -> tuple[Place, State, bool]:
    found = read_repo(_folder(home, repo))
    with home.changing() as state:
        places: list[Place] = getattr(state, role)
        place = state.place_for(found.name, found.path)
        if added := place not in places:
            places.append(place)
    return place, state, added


def _folder(home: Home, repo: str) -> Path:
    """A repo is given by its path, or by a name that `status` or `list` shows."""
    if (path := _path(repo)).is_dir():
        return path
    name = repo.strip().lower()
    paths = {place.path for place in home.state().places if place.name == name}
    paths = paths or {each.path for each in scan(Path.cwd()) if each.name == name}
    if len(paths) > 1:
        raise Refused(f"{len(paths)} repos here are named {repo}; give a path")
    if not paths or not (path := Path(paths.pop())).is_dir():
        raise Refused(f"{repo} is not a folder, nor the name of a repo here")
    return path


def _among(places: list[Place], repo: str, role: str) -> Place:
    named = [place for place in places if place.name == repo.strip().lower()]
    if found := named or [place for place in places if Path(place.path) == _path(repo)]:
        return found[0]
    raise Refused(f"{repo} is not {role}")


def _path(text: str) -> Path:
    try:
        return Path(text).expanduser().resolve()
    except RuntimeError as error:  # An unknown ~user, or a loop of links.
        raise Refused(f"{text}: {error}") from None
