import asyncio
import socket

from relays.connect.channel import Channel, Serve

READ_SIZE = 256 * 1024


class TcpChannel(Channel):
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        super().__init__("TCP", writer.get_extra_info("peername")[0])
        self._reader, self._writer = reader, writer

    async def send(self, message: bytes) -> None:
        self._writer.write(message)
        await self._writer.drain()

    async def _receive(self) -> bytes:
        return await self._reader.read(READ_SIZE)


async def listen(address: str, port: int, serve: Serve) -> asyncio.Server:
    def connected(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        _notice_when_gone(writer.get_extra_info("socket"))
        serve(TcpChannel(reader, writer)).add_done_callback(lambda _: writer.close())

    return await asyncio.start_server(connected, address, port)


def _notice_when_gone(connection: socket.socket) -> None:
    """A viewer that vanished from an idle screen would otherwise keep its seat."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    idle = getattr(socket, "TCP_KEEPIDLE", None) or getattr(socket, "TCP_KEEPALIVE")  # noqa: B009
    connection.setsockopt(socket.IPPROTO_TCP, idle, 30)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 10)
