"""Web's end of the link, against a keeper that predates sharing and one that knows them."""

import asyncio
import socket

import pytest

from relays.shared_link import LOST, link_to
from sessions.wire import link


class Listener(asyncio.Queue):
    def show(self, frame, length):
        self.put_nowait(frame[-length:])

    def hear(self, kind, payload):
        self.put_nowait(kind)


class Keeper:
    def __init__(self):
        self.ends = []

    async def dial(self):
        ours, theirs = socket.socketpair()
        self.ends.append(theirs)
        return await asyncio.open_unix_connection(sock=ours)

    def heard(self):
        return list(link.Decoder().feed(self.ends[-1].recv(65536)))


@pytest.mark.parametrize("shares", [False, True])
def test_only_a_keeper_that_says_so_gets_a_second_viewer_on_a_link(shares):
    async def scenario():
        keeper, first, second = Keeper(), Listener(), Listener()
        shared = await link_to("IS-1", keeper.dial)
        seat = shared.seat(first)
        shared.send(seat, link.pack(link.INPUT, b"a"))
        assert keeper.heard() == [(link.SHARE, b""), (link.INPUT, b"a")]
        keeper.ends[0].sendall(link.pack(link.SHARE) * shares + link.pack(link.OUTPUT, b"one"))
        assert await first.get() == b"one"

        other = await link_to("IS-1", keeper.dial)
        other_seat = other.seat(second)
        other.send(other_seat, link.pack(link.INPUT, b"b"))
        preamble = (link.SEATS, other_seat) if shares else (link.SHARE, b"")
        assert keeper.heard() == [preamble, (link.INPUT, b"b")]
        assert len(keeper.ends) == (1 if shares else 2)

        for end in keeper.ends:
            end.close()
        assert [await first.get(), await second.get()] == [LOST, LOST]

    asyncio.run(asyncio.wait_for(scenario(), 30))


def test_a_viewer_who_was_put_out_can_send_nothing_more_on_the_link():
    async def scenario():
        keeper = Keeper()
        shared = await link_to("IS-1", keeper.dial)
        gone, staying = shared.seat(Listener()), shared.seat(Listener())
        shared.leave(gone)
        shared.send(gone, link.pack(link.INPUT, b"late"))
        shared.leave(staying)
        with keeper.ends[0]:
            kinds = [kind for kind, _ in keeper.heard()]
        assert kinds == [link.SHARE, link.LEAVE, link.SEATS, link.LEAVE]

    asyncio.run(scenario())
