"""Echo through a GitHub Actions runner, beside a sandbox's, in one run."""

import argparse
import multiprocessing
import statistics
import tempfile
from contextlib import closing
from pathlib import Path

from benchmarks.clients import CrabfleetClient, WebSocket
from benchmarks.terminal import echo
from tests.support import services
from tests.support.repos import make_repo
from tests.support.server import Server

ROUNDS = 5


def run_echoing_runner(port, path):
    socket = WebSocket(port, path, {"Sec-WebSocket-Protocol": services.FRAMED})
    socket.send(services.output(b"$"))
    while True:
        acknowledgement, keys = services.read_input(socket.receive())
        socket.send(services.output(keys))
        socket.send(acknowledgement + b"\x01")


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    settings = services.SERVICE_TOKENS | {"CRABFLEET_DEV_LOGIN_ENABLED": "true"}
    with tempfile.TemporaryDirectory() as scratch, Server(Path(scratch), **settings) as server:
        repo = server.enable(make_repo(Path(scratch, "sample")))
        person, rounds = server.as_person("bench"), {"sandbox": [], "runner": []}
        for _ in range(ROUNDS):
            job = services.Job(person, repo, "bench")
            path = job.url.partition(str(server.port))[2]
            runner = multiprocessing.Process(target=run_echoing_runner, args=(server.port, path))
            runner.start()
            sessions = {"sandbox": person.open_session(repo, command="bash"), "runner": job.key}
            for name, key in sessions.items():
                with closing(CrabfleetClient(person, key)) as client:
                    client.read_until(b"$")
                    rounds[name].append(echo(None, client))
            runner.terminate()
            person.stop_everything()
    for row in rounds["sandbox"][0]:
        sandbox, runner = (statistics.median(each[row] for each in of) for of in rounds.values())
        print(f"{row}: sandbox {sandbox:.0f}, runner {runner:.0f} ({runner - sandbox:+.0f})")


if __name__ == "__main__":
    main()
