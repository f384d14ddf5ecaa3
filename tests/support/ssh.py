"""OpenSSH's own client, with nothing of this machine's SSH set-up, and a gateway for it to call."""

import re
import subprocess
from contextlib import contextmanager

from tests.support.cli import Program, crabfleet


class Key:
    def __init__(self, path):
        self.path = path
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
        listed = subprocess.check_output(["ssh-keygen", "-l", "-f", path], text=True)
        self.fingerprint = listed.split()[1]


def ssh(port, home, *identities, user="crab", options=()):
    settings = [
        f"UserKnownHostsFile={home}/known_hosts",
        "StrictHostKeyChecking=accept-new",
        "IdentitiesOnly=yes",
        "IdentityAgent=none",
        "BatchMode=yes",
        "LogLevel=ERROR",
        *(f"IdentityFile={path}" for path in identities),
    ]
    command = ["ssh", "-F", "none", "-p", port, *(f"-o{each}" for each in settings), *options]
    return Program([*command, f"{user}@127.0.0.1", "--"], home)


def link(server, port, home, key):
    offer = ssh(port, home, key.path, user="link").run()
    assert offer.returncode == 1, offer.stderr
    assert server.submit(re.search(r"http\S+", offer.stdout)[0]).status_code == 302


def port_in(output):
    return int(re.search(r"ssh -p (\d+) link@", output)[1])


@contextmanager
def gateway(home, *options):
    """`crabfleet ssh-gateway` on a free port, which it gives."""
    with crabfleet(home).in_terminal("ssh-gateway", "-addr", "127.0.0.1:0", *options) as screen:
        screen.expect("link@")
        yield port_in(screen.shown.decode())
        screen.process.terminate()
        screen.wait()
