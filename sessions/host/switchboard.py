"""The host's port, by which the fleet's other machines reach what is on this one."""

import asyncio
import secrets
import tempfile
from contextlib import closing, suppress

from admin_policy.datadir import DataDir
from admin_policy.errors import Refusal
from sessions.host import doors, errands
from sessions.host.gateway.certificates import Authority
from sessions.wire import lines
from sessions.wire.lines import READ_SIZE, Hello, Streams

HELLO_SECONDS = 10


def authority_of(data: DataDir) -> Authority:
    """Callers trust this alone. The gateway's would not do: it signs any name for a sandbox."""
    return Authority(data.folder("secrets") / "machine-ca.pem")


def token_of(data: DataDir) -> str:
    return data.secret("machine-token")


class Switchboard:
    def __init__(self, data: DataDir) -> None:
        self._data, self._token = data, token_of(data).encode()

    async def listen(self, address: str) -> asyncio.Server:
        return await asyncio.start_server(
            self._answer,
            *lines.host_and_port(address),
            ssl=authority_of(self._data).context_for(lines.SERVER_NAME),
            ssl_handshake_timeout=HELLO_SECONDS,
            limit=READ_SIZE,
            backlog=1024,
        )

    async def _answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, EOFError, ValueError):
            hello = Hello.model_validate_json(
                await asyncio.wait_for(reader.readline(), HELLO_SECONDS)
            )
            if not secrets.compare_digest(hello.token.encode(), self._token):
                writer.write(b"that is not this machine's token\n")
                return
            lines.watch_for_death(writer.get_extra_info("socket"), hello.target)
            if hello.target.kind == "errand":
                writer.write(b"\n")
                await self._run_errand(hello.target.name, (reader, writer))
                return
            try:
                inner = await doors.connect(self._data, hello.target)
            except OSError:
                writer.write(b"nothing listens there\n")
                return
            writer.write(b"\n")
            await lines.splice(
                (reader, writer), await asyncio.open_connection(sock=inner, limit=READ_SIZE)
            )

    async def _run_errand(self, key: str, caller: Streams) -> None:
        """A guest takes its input and output as open files, which cannot cross a network."""
        reader, writer = caller
        wish = errands.Wish.model_validate_json(await reader.readline())
        with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as output:
            while left := wish.size - stdin.tell():
                stdin.write(await reader.readexactly(min(left, READ_SIZE)))
            try:
                errand = await asyncio.to_thread(errands.run, self._data, key, wish, stdin, output)
            except Refusal as refusal:
                errand = errands.Errand(refused=refusal.status, complaint=str(refusal))
                output.truncate(0)
            writer.write(errand.model_dump_json().encode() + b"\n")
            output.seek(0)
            while chunk := output.read(READ_SIZE):
                writer.write(chunk)
                await writer.drain()
