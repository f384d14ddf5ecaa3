"""Replacing the installed files under sessions that are running."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.model import Pause, run, say
from tests.support.server import Server, paths

PROJECT = Path(__file__).parents[2]

pytestmark = pytest.mark.slow


def install(environment, *anew):
    """As an installer does for a new version, it removes the old folders of those named."""
    options = ["--quiet", "--frozen", "--no-dev", "--no-editable", "--no-compile-bytecode"]
    options += [f"--reinstall-package={name}" for name in anew]
    subprocess.run(
        [PROJECT / ".tools/uv", "sync", *options, "--python", sys.executable],
        cwd=PROJECT,
        env=os.environ | {"UV_PROJECT_ENVIRONMENT": str(environment)},
        check=True,
    )


def test_sessions_outlive_an_upgrade_and_end_properly(tmp_path, source, model):
    installed = tmp_path / "installed"
    install(installed, "crabfleet")
    pause = Pause(run("rg --count Demo README.md > found"))
    with Server(tmp_path, program=installed / "bin/crabfleet", **model.settings) as server:
        repo = server.enable(source)
        key = server.start_card(repo, model.script(pause, say("Upgraded.")))
        with server.shell(repo) as shell:
            shell.run("export KEPT=in-memory")
        pause.wait()
        keepers = server.keepers()

        server.interrupt()
        install(installed, "crabfleet", "openai-codex-cli-bin", "pyghostty", "httpx")
        server.start()

        assert server.keepers() == keepers
        pause.release()
        with server.terminal(shell.session) as again:
            again.subscribe()
            assert "in-memory" in again.run("echo $KEPT")[0]
            assert "codex-cli" in again.run("codex --version")[0]
            assert shell.session in again.run("crabfleet list")[0]
            server.call("POST", f"/api/interactive-sessions/{shell.session}/checkpoints")
            again.type("exit\r")
            assert server.ended(shell.session)["status"] == "stopped"
        card = server.settled(key)
        assert (card["run"]["attempt"], card["run"]["summary"]) == (1, "Upgraded.")
        assert (paths(card), "+1\n" in card["changes"]["patch"]) == (["found"], True)
        assert "Traceback" not in server.logs()
