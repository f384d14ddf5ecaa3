"""The CLI's answer times, and echo over SSH beside OpenSSH + tmux."""

import argparse
import getpass
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import termios
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

from benchmarks.clients import COLS, ROWS, Client
from benchmarks.peers import SHELL, find_program
from benchmarks.targets import judge_ratio
from benchmarks.terminal import PROMPT, echo
from tests.support.cli import Program, crabfleet
from tests.support.programs import free_port, serving
from tests.support.repos import make_repo
from tests.support.server import Server
from tests.support.ssh import Key, link, port_in, ssh
from tests.support.waiting import until

RUNS = 30
PEER, OURS = "OpenSSH + tmux", "Crabfleet's gateway"


class Typist(Client):
    """At the terminal of a program."""

    def __init__(self, program, *words):
        self.master, slave = os.openpty()
        termios.tcsetwinsize(slave, (ROWS, COLS))
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *program.line(words)],
            env=program.environment,
            **dict.fromkeys(["stdin", "stdout", "stderr"], slave),
        )
        os.close(slave)

    def type(self, keys):
        os.write(self.master, keys)

    def receive(self):
        return os.read(self.master, 65536)

    def close(self):
        self.process.terminate()
        os.close(self.master)
        self.process.wait()


def furnished_for_root(folder):
    """Run by root, sshd insists on an account and an empty folder. Only it sees these."""
    if os.geteuid():
        return []
    accounts, own = folder / "passwd", "sshd:*:65534:65534::/:/bin/false\n"
    accounts.write_text(Path("/etc/passwd").read_text() + own)
    script = """
        mount --bind "$0" /etc/passwd
        for place in /run /var; do mount -t tmpfs -o mode=755 none $place; done
        mkdir /run/sshd /var/empty
        exec "$@"
    """
    return ["unshare", "--mount", "sh", "-ec", script, accounts]


@contextmanager
def openssh(folder, key):
    port, host_key = free_port(), Key(folder / "host-key")
    settings = [f"AuthorizedKeysFile={key.path}.pub", "StrictModes=no", "PidFile=none"]
    settings += [f"ListenAddress=127.0.0.1:{port}", "AuthenticationMethods=publickey"]
    sshd = shutil.which("sshd", path="/usr/sbin") or find_program("sshd", "openssh")
    options = ["-De", "-f", "/dev/null", "-h", host_key.path, *(f"-o{each}" for each in settings)]
    with serving([*furnished_for_root(folder), sshd, *options], port, folder):
        yield ssh(port, folder, key.path, user=getpass.getuser(), options=["-t"])


def echo_through(program, *words):
    typist = Typist(program, *words)
    typist.type(b"PS1=REA''DY'>'\r")
    typist.read_until(PROMPT)
    try:
        return echo(None, typist)
    finally:
        typist.close()


def measure_echo(server, repo, cli, folder, rounds):
    key, port = Key(folder / "key"), port_in(server.output)
    link(server, port, folder, key)
    ours = {OURS: ssh(port, folder, key.path, options=["-t"]), "crabfleet attach": cli}
    tmux = [find_program("tmux"), "-u", "-f", "/dev/null", "-S", str(folder / "tmux")]
    results = defaultdict(list)
    with openssh(folder, key) as peer:
        for _ in range(rounds):
            try:
                results[PEER].append(echo_through(peer, shlex.join([*tmux, "new-session", SHELL])))
            finally:
                subprocess.run([*tmux, "kill-server"], capture_output=True)
            for name, program in ours.items():
                session = server.open_session(repo, command=SHELL)
                results[name].append(echo_through(program, "attach", session))
                server.stop_everything()
    medians = {
        name: [statistics.median(each[row] for each in taken) for row in taken[0]]
        for name, taken in results.items()
    }
    for name, (p50, p99) in medians.items():
        print(f"Echo, {name:<20} p50 {p50:6.0f} µs   p99 {p99:6.0f} µs")
    judge_ratio("Echo over SSH, p50, µs", medians[OURS][0], medians[PEER][0], "at most", 1.5, PEER)


def childrens_cpu():
    times = os.times()
    return times.children_user + times.children_system


def measure_commands(server, cli, sessions):
    django = {"DJANGO_SETTINGS_MODULE": "crabfleet.settings", "CRABFLEET_DATA_DIR": server.data}
    fill = [sys.executable, "-m", "benchmarks.listed_sessions", str(sessions)]
    subprocess.run(fill, env=server.environment | django, check=True)
    assert cli("list").count("pending_adapter") == sessions
    python = Program([sys.executable], cli.home)
    trials = {
        "python -c pass": lambda: python("-c", "pass"),
        "--help": lambda: cli("--help"),
        f"list of {sessions}": lambda: cli("list"),
        "  of which the server": lambda: server.api.get("/api/fleet").raise_for_status(),
    }
    times, work = defaultdict(list), defaultdict(float)
    for _ in range(RUNS):
        for name, trial in trials.items():
            began, before = time.perf_counter(), childrens_cpu()
            trial()
            times[name].append((time.perf_counter() - began) * 1000)
            work[name] += (childrens_cpu() - before) * 1000 / RUNS
    for name, taken in times.items():
        p95 = statistics.quantiles(taken, n=20)[-1]
        spread = f"best {min(taken):4.0f}   p50 {statistics.median(taken):4.0f}   p95 {p95:4.0f}"
        print(f"{name:<26} {spread}   client's CPU {work[name]:4.0f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--sessions", type=int, default=200)
    parser.add_argument("--only", choices=["echo", "commands"])
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as scratch,
        Server(folder := Path(scratch), CRABFLEET_SSH_ADDR="127.0.0.1:0") as server,
    ):
        until(lambda: "link@" in server.output)
        repo = server.enable(make_repo(folder / "sample"))
        cli = crabfleet(folder / "user", CRABFLEET_DATA_DIR=str(server.data))
        if options.only != "commands":
            measure_echo(server, repo, cli, folder, options.rounds)
        if options.only != "echo":
            measure_commands(server, cli, options.sessions)


if __name__ == "__main__":
    main()
