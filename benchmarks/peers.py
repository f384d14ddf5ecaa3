"""The terminals under test. Each gives a fresh shell in a folder that holds the sample text."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil

from benchmarks.clients import COLS, ROWS, CrabfleetClient, TtydClient
from tests.support.environment import clean_environment
from tests.support.programs import free_port, serving
from tests.support.waiting import until

TOOLS = Path(__file__).parent.parent / ".tools" / "peers"
NODE_MODULES = TOOLS.with_name("node-pty") / "node_modules"
NODE_PACKAGES = ["node-pty@1.1.0", "ws@8.23.4"]
SHELL = "bash --norc"


def find_program(name, package=""):
    path = shutil.which(name) or shutil.which(name, path=TOOLS / "bin")
    if not path and shutil.which("micromamba"):
        verb = "install" if TOOLS.exists() else "create"
        command = ["micromamba", verb, "-qy", "-p", TOOLS, "-c", "conda-forge", package or name]
        subprocess.run(command, check=True)
        path = shutil.which(name, path=TOOLS / "bin")
    return path or sys.exit(f"The benchmark needs {name}. Install it, or install micromamba.")


class Ttyd:
    def __init__(self, folder, *, tmux):
        self.name = "ttyd + tmux" if tmux else "ttyd"
        self.folder = folder
        self.tmux = (
            [find_program("tmux"), "-u", "-f", "/dev/null", "-S", folder / "tmux"] if tmux else []
        )

    @contextmanager
    def shell(self):
        port = free_port()
        command = [*self.tmux, "new-session", SHELL] if self.tmux else SHELL.split()
        options = ["--writable", "--interface", "127.0.0.1", "--port", str(port), "--debug", "0"]
        ttyd = psutil.Popen(
            [find_program("ttyd"), *options, *command],
            cwd=self.folder,
            env=clean_environment(HOME=str(self.folder)),
            stderr=subprocess.DEVNULL,
        )
        self.processes = [ttyd]
        try:
            until(lambda: any(each.status == "LISTEN" for each in ttyd.net_connections()), "ttyd")
            client = TtydClient(port)
            yield client
            client.close()
        finally:
            if self.tmux:
                subprocess.run([*self.tmux, "kill-server"], capture_output=True)
            ttyd.terminate()
            ttyd.wait()


class NodePty:
    name = "node-pty + ws"

    def __init__(self, folder):
        self.folder = folder
        self.node = find_program("node", "nodejs=22")
        if not (NODE_MODULES / "node-pty").exists():
            prefix = Path(self.node).resolve().parents[1]
            environment = os.environ | {"PATH": f"{prefix}/bin:{os.environ['PATH']}"}
            if (prefix / "include/node").exists():  # Otherwise its build downloads the headers.
                environment["npm_config_nodedir"] = str(prefix)
            install = ["npm", "install", "--silent", "--prefix", NODE_MODULES.parent]
            subprocess.run([*install, *NODE_PACKAGES], env=environment, check=True)

    @contextmanager
    def serve(self):
        """Gives its port."""
        port, script = free_port(), Path(__file__).with_name("node_pty.js")
        command = ["env", f"NODE_PATH={NODE_MODULES}", self.node, script, port, COLS, ROWS]
        with serving(list(map(str, command)), port, self.folder):
            yield port


class Crabfleet:
    name = "Crabfleet"

    def __init__(self, server, repo):
        self.server = server
        self.repo = repo

    @contextmanager
    def shell(self):
        session = self.server.open_session(self.repo, command=SHELL)
        client = CrabfleetClient(self.server, session)
        client.read_until(b"$")
        self.processes = [self.server.child("web"), *self.server.keepers(session)]
        yield client
        client.close()
        self.server.act_on_session(session, "stop")
        self.server.ended(session)
