"""Repos that name a container image. test_sandbox.py also tries every promise in one."""

import json
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest

from admin_policy.datadir import DataDir
from sessions.host.probe import find_bubblewrap
from sessions.host.removal import prune_caches
from tests.support import images
from tests.support.model import Pause, run, say
from tests.support.repos import commit
from tests.support.server import paths
from tests.support.waiting import until

WORKFLOW = """---
setup:
  - kit > set-up.txt
validation:
  required: [kit, test -s made.txt]
---
"""


@pytest.fixture(scope="module")
def image_registry():
    with images.ImageRegistry() as registry:
        yield registry


@pytest.fixture(scope="module")
def kit(image_registry):
    return image_registry.publish("acme/kit", images.small())


def failure_in(server, source, image):
    session = server.ended(server.open_session(server.enable(source, image=image), command="true"))
    assert session["status"] == "failed"
    return session["completionReason"]


def test_a_card_is_set_up_done_validated_and_reviewed_in_an_image_with_no_python(
    server, source, model, kit
):
    commit(source, {"CRABBOX.md": WORKFLOW})
    work = "{ kit; echo $HOME; command -v python3 || ls /etc/withdrawn || echo none; } > made.txt"
    model.as_reviewer = [[run("kit; touch vandalised"), say("VERDICT: PASS")]]

    repo = server.enable(source, image=kit)
    key = server.start_card(repo, model.script(run(work)), reviewFirst=True)
    card = server.in_lane(key, "Human Review")

    assert (card["run"]["attempt"], paths(card)) == (1, ["made.txt", "set-up.txt"])
    assert "+kit two words=yes\n+/home/crab\n+none\n" in card["changes"]["patch"]
    review = str(model.requests[-1]["input"][-1])
    assert ("kit two words" in review, "Read-only file system" in review) == (True, True)


def test_an_image_that_cannot_be_pulled_or_used_is_refused_with_the_cause(
    server, source, image_registry
):
    absent = f"{image_registry.address}/acme/absent"
    # Podman's usual storage cannot take this layer without subordinate ids.
    awkward = images.layer({"etc/.wh.withdrawn": ""}, owner=42)
    bare = image_registry.publish("acme/bare", [*images.without_git(), awkward])

    assert "manifest unknown" in failure_in(server, source, absent)
    assert "image has no git" in failure_in(server, source, bare)
    assert "No such file" in failure_in(server, source, f"{source}/absent.tar")


def test_a_machine_without_podman_is_told_what_to_install():
    bwrap = find_bubblewrap()
    hiding = [bwrap, "--unshare-user", "--uid", "1000", "--dev-bind", "/", "/"]
    hiding += ["--ro-bind", "/dev/null", shutil.which("podman")]
    find = "from sessions.host.probe import find_podman; find_podman('bwrap')"

    result = subprocess.run([*hiding, sys.executable, "-c", find], capture_output=True, text=True)

    assert "NoSandbox: A repo's image needs Podman" in result.stderr


@pytest.mark.slow
def test_a_private_image_needs_a_login_which_no_sandbox_sees(server, source, image_registry):
    private = image_registry.publish("private/kit", images.small())
    assert "podman login --authfile secrets/registries.json" in failure_in(server, source, private)

    logins = server.data / "secrets/registries.json"
    logins.write_text(json.dumps({"auths": {image_registry.address: {"auth": images.LOGIN}}}))

    with server.shell(server.enable(source)) as shell:
        assert shell.run("kit")[1] == 0
        assert server.files_holding(images.LOGIN) == [logins]
    logins.unlink()


@pytest.mark.slow
def test_sessions_share_one_pull_which_shows_and_outlasts_a_stop(server, source, image_registry):
    repo = server.enable(source, image=image_registry.publish("acme/slow", images.small()))
    image_registry.flowing.clear()
    first = server.open_session(repo, command="bash")
    until(lambda: image_registry.pulls("acme/slow"))
    others = [server.open_session(repo, command="kit") for _ in range(2)]
    for key, news in zip([first, *others], ["Pulling", "Waiting for", "Waiting for"], strict=True):
        with server.terminal(key) as terminal:
            until(lambda key=key: server.session(key)["status"] != "provisioning")
            terminal.subscribe()
            terminal.expect(news)

    server.act_on_session(first, "stop")
    assert server.ended(first)["status"] == "stopped"
    image_registry.flowing.set()

    for key in others:
        server.ended(key)
        assert "kit two words" in server.transcript(key)
    assert image_registry.pulls("acme/slow") == 2


@pytest.mark.slow
def test_a_moved_tag_is_pulled_when_asked_and_unused_copies_are_removed(
    server, source, image_registry
):
    copies = server.data / "images"
    name = image_registry.publish("acme/moving", images.small())
    repo = server.enable(source, image=name)
    with server.shell(repo) as old:
        image_registry.publish("acme/moving", images.small(), ["KIT=newer"])
        server.change_repo(repo, image=name, pull_again="on")
        with server.shell(repo) as new:
            assert new.run("echo $KIT")[0] == "newer"
        server.act_on_session(new.session, "stop")
        server.ended(new.session)

        until(lambda: not server.keepers(new.session))
        complete = {path.parent for path in copies.glob("*/image.json")}

        prune_caches(DataDir(server.data), unused_since=0)
        until(lambda: set(copies.iterdir()) == complete)  # The server prunes too.

        def only_one_is_left():
            prune_caches(DataDir(server.data), unused_since=time.time())
            return len(list(copies.iterdir())) == 1

        until(only_one_is_left)
        assert old.run("kit")[0] == "kit two words=yes"


@pytest.mark.slow
def test_a_killed_keeper_leaves_no_container_and_its_work_needs_no_image(
    server, source, model, tmp_path
):
    archive = tmp_path / "my kit.tar"
    repo = server.enable(source, image=images.save(archive, images.small()))
    stuck = Pause(say("Never said."))
    key = server.start_card(repo, model.script(run("kit > made.txt"), stuck))
    stuck.wait()
    [keeper] = server.keepers()
    inside = keeper.children(True)
    assert {"podman", "conmon", "codex"} <= {each.name() for each in inside}

    archive.unlink()
    keeper.send_signal(signal.SIGKILL)

    assert paths(server.settled(key)) == ["made.txt"]
    until(lambda: not psutil.wait_procs(inside, timeout=0)[1], "the container to end", 10)


@pytest.mark.slow
def test_checkpoints_diagnostics_crab_and_limits_work_in_an_image(server, source, kit, limit):
    limit(memory_mb=200)
    with server.shell(server.enable(source, image=kit)) as shell:
        path = f"/api/interactive-sessions/{shell.session}"
        shell.run("echo kept > note")
        checkpoint = server.call("POST", f"{path}/checkpoints")["checkpoint"]["id"]
        shell.run("rm note")
        server.call("POST", f"{path}/checkpoints/{checkpoint}/restore")
        assert shell.run("cat note")[0] == "kept"

        system = server.call("GET", f"{path}/diagnostics")["diagnostics"]["imageVersion"]
        assert system.startswith(f"Kit Linux, in {kit}:latest")
        assert shell.run("crab --help > /dev/null")[1] == 0
        assert "images run with podman" in server.command("doctor").stdout

        shell.type("for at in /tmp /run /dev/shm; do head -c 63M /dev/zero > $at/big; done; ")
        shell.type("head -c 30M /dev/zero > /var/tmp/big\r")
        assert "200 MB of memory" in server.ended(shell.session)["completionReason"]
