"""The terminals under test. Each gives a fresh shell in a folder that holds the sample text."""

import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil

from benchmarks.clients import CrabfleetClient, TtydClient
from tests.support.environment import clean_environment
from tests.support.waiting import until

TOOLS = Path(__file__).parent.parent / ".tools" / "peers"
SHELL = "bash --norc"


def find_program(name):
    path = shutil.which(name) or shutil.which(name, path=TOOLS / "bin")
    if not path and shutil.which("micromamba"):
        command = ["micromamba", "create", "-qy", "-p", TOOLS, "-c", "conda-forge", "ttyd", "tmux"]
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
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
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
