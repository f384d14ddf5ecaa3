"""A large repo's next checkout is made ahead, and is as good as a new one."""

import asyncio
import os
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from admin_policy.datadir import DataDir
from admin_policy.git import Remote
from sessions.host import mirrors, prepared_checkouts
from sessions.host.paths import HostFiles
from sessions.host.prepared_checkouts import KEPT_SECONDS, MAX_REPOS, MIN_FILES, PreparedCheckouts
from sessions.host.probe import find_bubblewrap
from tests.support.environment import clean_environment
from tests.support.repos import commit, git, make_repo
from tests.support.waiting import until

FILES = {f"src/{number}.txt": "same\n" for number in range(MIN_FILES)}
STATE = (
    "git status --short --branch --ignored; git for-each-ref; cat .git/config; ls -A . .git; "
    "git ls-files --stage --eol | sha256sum; cat src/* | sha256sum"
)


@pytest.fixture
def large(tmp_path):
    return make_repo(tmp_path / "large", FILES)


@pytest.fixture
def host(tmp_path, monkeypatch):
    monkeypatch.setattr(prepared_checkouts, "DELAY_SECONDS", 0)
    return HostFiles(DataDir(tmp_path / "data").create())


def replenish(host, source):
    tip = mirrors.refresh(host.mirror("1"), Remote(str(source))).tips["main"]
    asyncio.run(PreparedCheckouts(host).replenish(find_bubblewrap(), "1", tip))
    return sorted(path.name for path in host.prepared.iterdir())


def test_the_next_person_gets_the_new_commit_and_nothing_of_the_last(server, large):
    repo, others = server.enable(large), set(server.data.glob("prepared/*.ready"))
    with server.as_person("ann").shell(repo) as first:
        first.run("echo secret | tee src/0.txt notes .git/info/exclude; git config my.key secret")
        (ready,) = until(lambda: set(server.data.glob("prepared/*.ready")) - others, server.logs)
    made_at = (ready / "src/0.txt").stat().st_mtime_ns
    (large / "src/1.txt").unlink()
    head = commit(large, {"src/2.txt": "changed\n", "added.txt": "added\n"})
    git(large, "tag", "v2")

    with server.as_person("bob").shell(repo) as second:
        assert second.run("date -r src/0.txt +%s%N")[0] == str(made_at)
        assert second.run("git status --porcelain -b --ignored")[0] == "## main...origin/main"
        assert second.run("git rev-parse HEAD v2")[0].split() == [head, head]
        assert second.run("cat src/[012].txt added.txt")[0] == "same\nchanged\nadded"
        assert second.run("grep -rl secret . --exclude=*.sample")[0] == ""
    for person in ("ann", "bob"):
        server.as_person(person).stop_everything()


@pytest.mark.parametrize(
    "mishap",
    [
        pytest.param(": > src/5.txt; rm src/6.txt", id="a power cut lost files"),
        pytest.param(": > .git/prepared-index", id="a power cut lost the index"),
        pytest.param("mv .git/prepared-index .git/index", id="its adoption was cut short"),
        pytest.param("", id="attributes changed upstream"),
    ],
)
def test_whatever_befell_it_the_checkout_equals_a_new_one(tmp_path, mishap):
    source = make_repo(tmp_path / "source", {f"src/{n}.txt": "same\n" for n in range(9)})

    def run(folder, *command):
        (tmp_path / folder).mkdir(exist_ok=True)
        options = {"cwd": tmp_path / folder, "env": clean_environment(), "text": True}
        return subprocess.check_output(command, **options)

    mirror, old = str(source / ".git"), git(source, "rev-parse", "HEAD")
    hurried = "import time; time.sleep = int; from sessions.guest.prepared import prepare"
    run("prepared", sys.executable, "-c", f"{hurried}; prepare({mirror!r}, {old!r})")
    run("prepared", "sh", "-c", mishap)
    new = commit(source, {"new": "x"} if mishap else {".gitattributes": "*.txt eol=crlf\n"})
    terms = (mirror, "main", new, "work", "")
    for folder in ("prepared", "new"):
        run(
            folder, sys.executable, "-c", f"import sessions.guest.workspace as w; w.checkout{terms}"
        )

    assert run("prepared", "sh", "-c", STATE) == run("new", "sh", "-c", STATE)


def test_a_file_committed_against_its_attributes_is_no_obstacle(host, tmp_path, monkeypatch):
    monkeypatch.setattr(prepared_checkouts, "MIN_FILES", 1)
    source = make_repo(tmp_path / "source", {"run.bat": "echo\r\n"})
    (source / ".gitattributes").write_text("*.bat text\n")
    git(source, "add", ".gitattributes")
    git(source, "commit", "--message", "Declare line endings, and convert none")

    assert replenish(host, source) == ["1.ready"]


def test_none_is_made_for_a_small_repo_or_one_past_the_limit(host, source, large, monkeypatch):
    assert replenish(host, source) == []
    monkeypatch.setattr(prepared_checkouts, "MAX_BYTES", 1_000_000)
    assert replenish(host, large) == []


def test_it_is_claimed_once_and_never_over_anyones_files(host, tmp_path):
    (host.prepared / "1.ready/src").mkdir(parents=True)
    used, first, second = (tmp_path / name / "checkout" for name in ("used", "first", "second"))
    (used / "work").mkdir(parents=True)

    for checkout in (used, first, second):
        PreparedCheckouts(host).claim("1", checkout)

    assert [path.name for path in used.iterdir()] == ["work"]
    assert (first / "src").exists()
    assert not second.exists()


def test_the_unused_the_oldest_and_those_of_disabled_repos_go(host):
    def left_after_pruning(*arguments):
        asyncio.run(PreparedCheckouts(host).prune(*arguments))
        return sorted(path.stem for path in host.prepared.iterdir())

    for number in range(MAX_REPOS + 1):
        (path := host.prepared / f"{number}.ready").mkdir()
        os.utime(path, (0, time.time() - 100 * number))
    assert left_after_pruning() == ["0", "1", "2", "3"]
    os.utime(host.prepared / "0.ready", (0, time.time() - KEPT_SECONDS - 1))
    assert left_after_pruning(["0", "1", "2"]) == ["1", "2"]


@pytest.mark.slow
def test_a_host_that_leaves_halfway_leaves_no_process_and_the_next_tidies_up(own_server, large):
    def caught_at_work():
        if any(server.data.glob("prepared/*.ready")):  # Too late for that one, so use it up.
            server.shell(repo).__exit__()
        with suppress(psutil.NoSuchProcess):
            if any(server.data.glob("prepared/*.draft/.git")):
                family = [each for each in host.children(True) if "prepared" in each.cmdline()]
                return [each.suspend() or each for each in family]
        return []

    server, host = own_server, own_server.child("host")
    server.open_session(repo := server.enable(large), command="bash")
    stuck = until(caught_at_work, server.logs)
    server.command("down")
    server.process.wait()
    until(lambda: not any(map(is_alive, stuck)), "the sandbox to end")

    server.start().open_session(repo, command="bash")
    until(lambda: [path.suffix for path in server.data.glob("prepared/*")] == [".ready"])


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False
