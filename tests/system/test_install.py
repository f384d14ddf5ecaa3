"""The main job from an installed copy, in a new environment outside the checkout."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.model import run, say
from tests.support.repos import commit, git, make_repo
from tests.support.server import Server

PROJECT = Path(__file__).parents[2]
UV = PROJECT / ".tools" / "uv"
# Run by root, this hands the wheel to an ordinary user, who needs a Python that they can read.
ORDINARY_USER = 54321 if os.geteuid() == 0 else None
SHARED_PYTHON = "/usr/bin/python3" if ORDINARY_USER else sys.executable

pytestmark = pytest.mark.timeout(480)

pytestmark = pytest.mark.slow


@pytest.fixture
def folder():
    with tempfile.TemporaryDirectory(prefix="crabfleet-install-") as name:
        Path(name).chmod(0o755)
        yield Path(name)


@pytest.fixture
def project(folder):
    """A repo of the project's files as they are now, committed or not."""
    copy = make_repo(folder / "project", files={})
    for name in git(PROJECT, "ls-files", "--cached", "--others", "--exclude-standard").splitlines():
        if (PROJECT / name).exists():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(PROJECT / name, copy / name)
    commit(copy, {})
    return copy


def do_the_main_job(server, source, model):
    card = server.settled(
        server.start_card(
            server.enable(source), model.script(run("echo 1 > one"), say("Installed."))
        )
    )
    assert "Installed." in server.api.get(f"/app/cards/{card['id']}").text
    for asset in ("js/app.js", "vendor/xterm/xterm.mjs", "admin/css/base.css"):
        assert server.api.get(f"/static/{asset}").is_success
    assert server.api.get("/docs/spec").is_success
    server.act(card["id"], "approve")
    assert git(source, "show", f"{card['run']['branch']}:one") == "1"


def test_the_wheel_works_for_an_ordinary_user(folder, project, model):
    subprocess.run([UV, "build", "-q", "--out-dir", folder / "dist", project], check=True)
    subprocess.run([UV, "venv", "-q", "--python", SHARED_PYTHON, folder / "venv"], check=True)
    [wheel] = folder.glob("dist/*.whl")
    subprocess.run(
        [
            UV,
            "pip",
            "install",
            "-q",
            "--compile-bytecode",
            "--link-mode=copy",
            "--python",
            folder / "venv",
            wheel,
        ],
        cwd=folder,
        check=True,
    )
    shutil.rmtree(project)
    server = Server(
        folder / "user", program=folder / "venv/bin/crabfleet", user=ORDINARY_USER, **model.settings
    )
    source = make_repo(server.home / "demo")
    if ORDINARY_USER:
        subprocess.run(
            ["chown", "-R", f"{ORDINARY_USER}:{ORDINARY_USER}", server.folder], check=True
        )

    with server:
        do_the_main_job(server, source, model)


def test_pip_install_from_git_works(folder, project, model):
    subprocess.run(
        [UV, "venv", "-q", "--seed", "--python", sys.executable, folder / "venv"], check=True
    )
    subprocess.run(
        [folder / "venv/bin/pip", "install", "-q", f"git+file://{project}"], cwd=folder, check=True
    )
    shutil.rmtree(project)
    source = make_repo(folder / "demo")
    if ORDINARY_USER:  # Root's push must leave another user's repo theirs.
        subprocess.run(["chown", "-R", f"{ORDINARY_USER}:{ORDINARY_USER}", source], check=True)

    with Server(folder, program=folder / "venv/bin/crabfleet", **model.settings) as server:
        do_the_main_job(server, source, model)

    assert {path.stat().st_uid for path in source.rglob("*")} == {source.stat().st_uid}
