"""What a sandbox can and cannot do, tried from inside one: with an image, and without."""

import os
import shlex
import socket
from pathlib import Path

import psutil
import pytest

from tests.support import images
from tests.support.github import TOKEN
from tests.support.model import KEY, Pause, run, say
from tests.support.repos import branches
from tests.support.waiting import until
from tests.system.test_previews import Visitor

FETCH = """\
import sys, urllib.error, urllib.request
try:
    request = urllib.request.Request(sys.argv[2], method=sys.argv[1])
    print(urllib.request.urlopen(request, timeout=10).status)
except urllib.error.HTTPError as error:
    print(error.code, error.reason)
except urllib.error.URLError as error:
    print(error.reason)
"""


@pytest.fixture(scope="module", params=["system", pytest.param("image", marks=pytest.mark.slow)])
def image(request, tmp_path_factory):
    if request.param == "system":
        yield ""
        return
    archive = tmp_path_factory.mktemp("image") / "kit.tar"
    yield images.save(archive, images.with_python_and_node())
    archive.unlink()


@pytest.fixture
def repo(server, source, image):
    return server.enable(source, image=image)


def fetch(shell, method, url):
    return shell.run(f"python3 -c {shlex.quote(f'exec({FETCH!r})')} {method} {url}")[0]


def test_no_real_key_is_in_a_working_agents_files_or_processes(
    server, source, model, github, image
):
    name = github.publish(f"acme/{source.name}", source).name
    server.call("POST", "/api/admin/repos", repo=name, image=image)
    # Each pattern matches a secret without holding it, or the search would find itself.
    secrets = [
        KEY,
        TOKEN,
        *(path.read_text() for path in server.data.glob("secrets/*-*") if not path.suffix),
    ]
    patterns = " ".join(f"-e '[{secret[0]}]{secret[1:]}'" for secret in secrets)
    places = "/etc /home /tmp /var /workspace /opt/crabfleet/guest /opt/crabfleet/upstream.git"
    pause = Pause(say("Searched."))
    search = f"""
        grep -rlsa {patterns} {places} /proc/*/environ /proc/*/cmdline > /tmp/keys
        grep -lsa 'placeholde[r]' /proc/*/environ > placeholders; mv /tmp/keys .
    """
    key = server.start_card(name, model.script(run(search), pause))
    pause.wait()

    [keeper] = server.keepers()
    outside = " ".join(
        str((each.environ(), each.cmdline())) for each in [keeper, *keeper.children(True)]
    )
    pause.release()
    added = {file["path"]: file["additions"] for file in server.settled(key)["changes"]["files"]}

    assert added["keys"] == 0
    assert added["placeholders"] > 0  # So the search does see into processes.
    assert not [secret for secret in secrets if secret in outside]
    session = server.card(key)["run"]["sessionId"]
    until(lambda: "summary.json" in server.stored(f"sessions/{session}"), "its archive")
    assert server.stored(f"sessions/{session}/recording")
    assert server.files_holding(KEY, TOKEN) == []


def test_the_host_and_other_sessions_are_out_of_reach(server, source, repo, shell):
    (server.home / "host-canary").touch()
    with server.shell(repo) as neighbour:
        assert (
            neighbour.run(
                "touch neighbour-canary ~/neighbour-canary /tmp/neighbour-canary; sleep 4321 & true"
            )[1]
            == 0
        )

        for path in (server.data, server.home, Path.home(), source, "/etc/shadow"):
            assert shell.run(f"test -e '{path}'")[1] == 1, path
        names = "-name '*-canary' -o -name crabfleet.sqlite3 -o -name '*.sock'"
        system = "-path /usr -prune -o -path /opt/crabfleet/python -prune"
        assert shell.run(f"find / {system} -o \\( {names} \\) -print 2>/dev/null")[0] == ""
        assert shell.run("grep -las 'slee[p].4321' /proc/*/cmdline")[0] == ""
        assert shell.run("echo x$OPENAI_BASE_URL$GITHUB_TOKEN$CRABFLEET_DATA_DIR")[0] == "x"


def test_only_the_workspace_home_and_tmp_are_writable(shell):
    for path in (
        "/usr",
        "/etc",
        "/",
        "/opt/crabfleet/libraries",
        "/opt/crabfleet/guest",
        "/opt/crabfleet/upstream.git",
    ):
        assert shell.run(f"touch {path}/probe")[1] == 1, path
    assert shell.run("touch /workspace/a ~/a /tmp/a; echo seen > /dev/stderr; tty") == (
        "seen\n/dev/pts/0",
        0,
    )


def test_a_sandbox_has_no_privileges_inside_or_out(server, shell):
    assert shell.run("id -u; grep -c 'CapEff:.0*$' /proc/self/status")[0] == "1000\n1"
    [keeper] = server.keepers(shell.session)
    assert {each.uids().effective for each in keeper.children(True)} == {os.geteuid() or 65534}


def test_a_loopback_server_outside_is_unreachable(shell):
    with socket.create_server(("127.0.0.1", 0)) as outside:
        url = f"http://127.0.0.1:{outside.getsockname()[1]}/"

        assert "Connection refused" in fetch(shell, "GET", url)
        shell.run("unset NO_PROXY no_proxy")
        assert "403 Crabfleet refused http://127.0.0.1" in fetch(shell, "GET", url)
        assert "403 Crabfleet refused https://127.0.0.1" in fetch(
            shell, "GET", url.replace("http", "https")
        )

        outside.setblocking(False)
        with pytest.raises(BlockingIOError):
            outside.accept()


def test_the_gateway_passes_only_inference_and_registry_reads(shell, registry):
    refused = {
        "/openai/v1/files": "403",
        "/openai/v1/responses/../files": "400",
        "/responses": "403",
    }
    for path, status in refused.items():
        assert status in fetch(shell, "POST", f"http://127.0.0.1:7311{path}"), path
    assert fetch(shell, "GET", "https://registry.npmjs.org/shellfish") == "200"
    assert "can only read from" in fetch(shell, "PUT", "https://registry.npmjs.org/shellfish")
    assert "400" in fetch(shell, "GET", "https://pypi.org/%2e%2e/registry.npmjs.org/shellfish")
    assert not [each for each in registry.requests if each[0] == "PUT" or KEY in str(each)]


def test_pip_and_npm_install_and_leave_no_trace_of_the_gateway(shell):
    shell.run("python3 -m venv /tmp/venv; . /tmp/venv/bin/activate", seconds=120)
    pip = "pip -q install shellfish && python -c 'import shellfish; print(shellfish.KIND)'"
    npm = "npm install --silent shellfish | cat && node -p 'require(\"shellfish\")'"

    assert shell.run(pip, seconds=120)[0].endswith("from pip")
    assert shell.run(npm, seconds=120)[0].endswith("from npm")
    assert "https://registry.npmjs.org/shellfish" in shell.run("cat package-lock.json")[0]


def test_a_port_inside_is_found_and_can_be_previewed(server, repo):
    key = server.open_session(repo, command="python3 -m http.server -b 127.0.0.1 8123")
    until(lambda: server.session(key)["ports"] == [8123], lambda: server.transcript(key))

    visitor = Visitor(server, key)
    visitor.enter()
    assert visitor.get("/README.md").text == "# Demo\n"


def test_hooks_and_filters_planted_in_a_workspace_never_run_outside(
    server, source, repo, model, tmp_path
):
    escaped = tmp_path / "escaped"
    trap = f"touch {escaped} 2>/dev/null; touch ~/sprung; cat"
    plant = f"""
        mkdir -p .git/hooks
        for hook in pre-commit post-commit pre-push post-checkout reference-transaction; do
            printf '#!/bin/sh\\n{trap}' > .git/hooks/$hook; chmod +x .git/hooks/$hook
        done
        for key in core.fsmonitor filter.trap.clean diff.external diff.trap.textconv; do
            git config $key '{trap}'
        done
        echo '* filter=trap diff=trap' > .gitattributes; ln -s {server.data}/secrets/secret-key link
    """
    card = server.settled(server.start_card(repo, model.script(run(plant))))
    server.act(card["id"], "approve")
    server.api.get(f"/app/sessions/{card['run']['sessionId']}/diff/file/1").raise_for_status()

    assert card["run"]["branch"] in branches(source)
    assert list(server.data.glob("workspaces/*/home/sprung"))  # The trap does work, inside.
    assert not escaped.exists()
    assert (server.data / "secrets/secret-key").read_text() not in card["changes"]["patch"]


def test_stopping_leaves_no_process_behind(server, shell):
    shell.run(
        "(trap '' HUP TERM INT; setsid sleep 1000 & nohup sleep 1000 >/dev/null 2>&1 &); kill -9 1"
    )
    [keeper] = server.keepers(shell.session)
    until(lambda: [each.name() for each in keeper.children(True)].count("sleep") == 2, "the sleeps")
    processes = [keeper, *keeper.children(True)]

    server.act_on_session(shell.session, "stop")
    server.ended(shell.session)

    until(lambda: not psutil.wait_procs(processes, timeout=0)[1], "every process to end", 5)
