"""`crabfleet share` as a program, and in the test's own process around a synthetic screen."""

import asyncio
import re
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from websockets.asyncio.server import serve

from relays.connect import quic, tailscale, tcp
from relays.connect.certificate import Identity
from relays.connect.door import Door
from relays.connect.publisher import RelayChannel
from relays.connect.screens.synthetic import SyntheticScreen
from relays.connect.share import Share
from tests.desktop.support.x11 import running

ROOT = Path(__file__).parents[3]
COMMAND = [sys.executable, "-m", "relays.connect", "--port", "0", "--quic-port", "0"]


class Program:
    def __init__(self, process):
        self.process = process
        banner = self.read_until("Type v")
        ports = re.findall(r"VNC port (\d+), QUIC port (\d+)", banner)
        self.ports = [int(port) for port, _ in ports]
        self.port, self.quic_port = map(int, ports[0])
        self.password = re.search(r"Password: (\S+)", banner)[1]
        self.certificate_hash = re.search(r"Certificate hash: (\S+)", banner)[1]

    def read_until(self, text):
        output = ""
        while text not in output:
            line = self.process.stdout.readline()
            assert line, f"it ended without saying {text!r}:\n{output}"
            output += line
        return output

    def switch(self, key, confirmation):
        print(key, file=self.process.stdin, flush=True)
        self.read_until(confirmation)


@contextmanager
def program(environment, *arguments):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with running([*COMMAND, *arguments], env=environment, cwd=ROOT, text=True, **pipes) as process:
        yield Program(process)


class Embedded(ExitStack):
    """`relay` is a WebSocket that leads straight to the share, as the relay's would."""

    def __init__(self, check_peer=tailscale.check_if_on_tailnet, **options):
        super().__init__()
        self.screen = SyntheticScreen()
        started = threading.Event()
        thread = threading.Thread(
            target=asyncio.run, args=[self._run(Door(check_peer), options, started)], daemon=True
        )
        thread.start()
        assert started.wait(30)
        self.callback(thread.join, 30)
        self.callback(self.call, self.share.stop)

    def call(self, function, *arguments):
        async def in_loop():
            return function(*arguments)

        return asyncio.run_coroutine_threadsafe(in_loop(), self._loop).result()

    def show(self, frame):
        self.call(self.screen.show, frame)

    async def _run(self, door, options, started):
        self._loop = asyncio.get_running_loop()
        self.share = Share([self.screen], "Test", door, **options)
        self.password = door.password
        session = partial(self.share.serve, self.share.displays[0])
        identity = Identity()
        self.pin, self.certificate_hash = identity.pin, identity.certificate_hash
        listener = await tcp.listen("127.0.0.1", 0, session)
        self.port = listener.sockets[0].getsockname()[1]
        quic_server, self.quic_port = await quic.listen("127.0.0.1", 0, identity, session)

        async def relayed(socket):
            await session(RelayChannel(socket), relayed=True)

        sockets = await serve(relayed, "127.0.0.1", 0, compression=None, close_timeout=0)
        self.relay = f"ws://127.0.0.1:{sockets.sockets[0].getsockname()[1]}/"
        started.set()
        await self.share.stopped
        await self.share.close()
        for each in (listener, quic_server, sockets):
            each.close()
