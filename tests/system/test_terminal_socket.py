"""The terminal socket, byte for byte, against a real shell."""

import hashlib
import json
import re
import time

import pytest
from pyghostty import Terminal as Emulator
from websockets.exceptions import InvalidStatus

from benchmarks.clients import WebSocket
from sessions.host.keeper import window
from tests.support.terminal import (
    ACK,
    ERROR,
    EVENT,
    HELLO,
    INPUT,
    KEY,
    OUTPUT,
    PING,
    PONG,
    RESIZE,
    STOP,
    SUBSCRIBE,
    UNSUBSCRIBE,
    Terminal,
    frame,
    u32,
)
from tests.support.waiting import until

WELCOME = b'{"ok":true,"version":2,"multiplex":true,"inputAcknowledgements":true}'
ACCEPTED = (EVENT, {"type": "input-accepted"})


@pytest.fixture
def shell(server, repo):
    with server.shell(repo) as shell:
        yield shell


def test_refusals_come_before_the_upgrade_as_json(server):
    def refusal(connect):
        with pytest.raises(InvalidStatus) as caught:
            connect()
        return caught.value.response.status_code, json.loads(caught.value.response.body)["error"]

    url = f"ws://127.0.0.1:{server.port}/api"
    assert refusal(lambda: Terminal(f"{url}/terminal/ws")) == (401, "unauthorized")
    assert refusal(lambda: Terminal(f"{url}/nothing/ws")) == (404, "not found")
    assert refusal(lambda: server.terminal(origin="http://elsewhere.test"))[0] == 403
    assert server.api.get("/api/terminal/ws").status_code == 400
    with server.terminal(origin=server.url) as ours:
        assert ours.welcome == frame(2, "", WELCOME)


def test_hello_and_ping_need_no_subscription(server):
    with server.terminal() as terminal:
        terminal.send(HELLO, b"ignored")
        assert terminal.socket.recv() == frame(2, "", WELCOME)
        terminal.socket.send(bytes.fromhex("4359023c00000000010000002a"))
        assert terminal.socket.recv() == bytes.fromhex("4359023d00000000010000002a")
        for size in (0, 113, 114, 65_523, 65_524, 3_000_000):  # Around each WebSocket length form.
            terminal.send(PING, b"p" * size)
            assert terminal.receive() == (PONG, "", b"p" * size)
        terminal.socket.send([frame(PING, "x")[:5], frame(PING, "x")[5:]])
        assert terminal.receive() == (PONG, "x", b"")


def test_a_malformed_frame_is_named_and_the_socket_stays_open(server):
    good = frame(PING)
    with server.terminal() as terminal:
        for bad in [
            b"",
            "text",
            good[:-1],
            good + b"x",
            b"XX" + good[2:],
            b"CY\x01" + good[3:],
            frame(99),
            frame(PING, "x" * 4097),
            frame(PING, "x").replace(b"x", b"\xff"),
            frame(PING, "", bytes(16 * 1024 * 1024)),
        ]:
            terminal.socket.send(bad)
            assert terminal.receive() == (ERROR, "", {"error": "invalid frame"})
        terminal.socket.send(good.decode())
        assert terminal.receive()[0] == PONG


def test_each_failure_to_subscribe_has_its_error(server, repo):
    ended = server.ended(server.open_session(repo, command="true"))["id"]
    with server.terminal() as terminal:
        for session, kind, payload, error in [
            ("", SUBSCRIBE, u32(0, 0, 0, 0, 0), "session id required"),
            ("IS-1", SUBSCRIBE, u32(0, 0, 0, 0), "invalid subscribe payload"),
            ("IS-1", SUBSCRIBE, u32(0, 0, 0, 80, 0), "invalid subscribe payload"),
            ("IS-1", SUBSCRIBE, u32(0, 0, 0, 70_000, 24), "invalid subscribe payload"),
            ("../IS-101", SUBSCRIBE, u32(0, 0, 0, 0, 0), "interactive session not found"),
            (ended, SUBSCRIBE, u32(0, 0, 0, 0, 0), "session is stopped"),
            (ended, INPUT, b"x", "session is not subscribed"),
            (ended, ACK, u32(1), "session is not subscribed"),
        ]:
            terminal.socket.send(frame(UNSUBSCRIBE, session))
            terminal.socket.send(frame(kind, session, payload))
            assert terminal.receive() == (ERROR, session, {"error": error})


def test_input_is_dropped_while_a_subscription_opens(server, repo):
    with server.terminal(server.open_session(repo, command="bash")) as terminal:
        terminal.send(SUBSCRIBE, u32(13, 0, 0, 0, 0))
        terminal.type("early")
        assert terminal.receive()[2] == {"type": "subscribing"}
        assert terminal.receive()[2] == {"type": "subscribed", "canInput": True}
        assert terminal.run("stty size") == ("34 120", 0)


def test_resize_is_confirmed_and_clamped(shell):
    assert shell.run("stty size")[0] == "30 100"
    for payload, confirmed, size in [
        (u32(80, 24), (80, 24), "24 80"),
        (u32(5000, 2), (5000, 2), "10 300"),
        (u32(0, 24), (None, None), "10 300"),
        (b"short", (None, None), "10 300"),
    ]:
        shell.send(RESIZE, payload)
        while (event := shell.reply()[1])["type"] != "resize":
            pass
        assert (event["cols"], event["rows"]) == confirmed
        assert shell.run("stty size")[0] == size


def test_every_input_gets_one_answer_and_arrives_in_order(shell):
    shell.type("stty -icanon -echo; echo GO''; head -c 300 | sha1sum\r")
    assert shell.reply() == ACCEPTED
    shell.expect("GO\r\n")
    for index in range(300):
        shell.send(KEY if index % 2 else INPUT, str(index % 10).encode())

    assert [shell.reply() for _ in range(300)] == [ACCEPTED] * 300
    shell.expect(hashlib.sha1(b"0123456789" * 30).hexdigest())


def test_input_past_the_backlog_is_refused_in_its_turn(shell):
    shell.type("stty raw -echo; echo GO''; sleep 2; cat > /dev/null\r")
    shell.reply()
    shell.expect("GO\n")
    for _ in range(40):
        shell.send(INPUT, b"x" * 200_000)

    refused = (EVENT, {"type": "input-rejected", "error": "terminal input backlog exceeded"})
    assert [shell.reply() for _ in range(40)] == [ACCEPTED] * 32 + [refused] * 8


def test_leaving_and_stopping_change_the_status_as_the_protocol_says(server, shell):
    def status():
        return server.session(shell.session)["status"]

    shell.acknowledges = False  # One that crossed an unsubscription would be answered too.
    assert shell.subscribe() == (EVENT, {"type": "subscribed", "canInput": True})
    shell.send(UNSUBSCRIBE)
    shell.type("x")
    assert (shell.reply(), status()) == (
        (ERROR, {"error": "session is not subscribed"}),
        "attached",
    )

    shell.subscribe()
    shell.send(STOP)
    assert shell.reply() == (EVENT, {"type": "closed", "code": 1000, "reason": "stopped by client"})
    assert status() == "detached"

    shell.subscribe()
    shell.type("exit\r")
    assert [shell.reply()[1]["type"] for _ in range(2)] == ["input-accepted", "closed"]


def test_one_socket_carries_several_sessions(server, repo):
    sessions = [server.open_session(repo, command=f"echo I-am-{name}; cat") for name in "ab"]
    seen = dict.fromkeys(sessions, b"")
    with server.terminal() as terminal:
        for session in sessions:
            terminal.socket.send(frame(SUBSCRIBE, session, u32(13, 0, 0, 0, 0)))
        while not all(b"I-am-" in output for output in seen.values()):
            kind, session, payload = terminal.receive()
            seen[session] += payload if kind == OUTPUT else b""

    assert [re.findall(rb"I-am-.", output) for output in seen.values()] == [
        [b"I-am-a"],
        [b"I-am-b"],
    ]


def test_a_late_viewer_gets_the_screen_the_modes_and_the_scrollback(server, shell):
    shell.run(
        r"seq 400; printf '\e[?1049h\e[?1000h\e[?1006h'; yes | head -c 8000000; echo full-screen"
    )
    shell.expect("$")

    with server.terminal(shell.session) as late, Emulator(100, 30) as emulator:
        late.subscribe()
        late.type("#marker")
        emulator.feed(late.expect("#marker"))

        assert "full-screen" in emulator.text()
        assert all(emulator.mode(number) for number in (1049, 1000, 1006, 2004))
        emulator.feed("\x1b[?1049l")
        assert "\n".join(map(str, range(1, 401))) in emulator.contents()


def test_a_query_gets_exactly_one_answer_and_reaches_no_viewer(server, shell):
    with server.terminal(shell.session) as second:
        second.subscribe()
        ask = r"stty raw -echo min 0 time 5; printf '\e[6n'; cat | tr -d '\033[0-9;'; stty sane"

        assert shell.run(ask)[0] == "R"
        assert "\x1b[6n" not in second.expect("END:")


@pytest.mark.parametrize("acknowledges", [True, False])
def test_a_burst_arrives_whole_and_in_order(server, shell, acknowledges):
    shell.send(UNSUBSCRIBE)
    with server.terminal(shell.session, acknowledges=acknowledges) as viewer:
        viewer.subscribe(flags=13 if acknowledges else 5)

        assert viewer.run("seq 120000")[0].split() == [str(number) for number in range(1, 120_001)]


def test_output_waits_for_acknowledgements_so_ctrl_c_has_little_to_wade_through(shell):
    shell.type("yes 0123456789\r")
    while len(shell.output) < 2_000_000:
        shell.receive()
    shell.output.clear()

    shell.type("\x03")

    assert len(shell.expect("/workspace")) < 1.5 * window.LARGEST


@pytest.mark.slow
@pytest.mark.parametrize("flags", [13, 5])
def test_a_stalled_viewer_blocks_nobody_costs_little_and_catches_up(server, shell, flags):
    def memory():
        return sum(
            each.memory_info().rss for each in [server.child("web"), *server.keepers(shell.session)]
        )

    flood = "yes 'a line of output that nobody is reading' | head -c"
    shell.run(f"{flood} 3000000")
    shell.send(UNSUBSCRIBE)
    with server.terminal(shell.session, acknowledges=flags == 13, max_queue=1) as stalled:
        stalled.subscribe(flags=flags)
        before = memory()
        stalled.type(f"{flood} 200000000; echo; echo FIN''ISHED\r")

        until(
            lambda: server.session(shell.session)["lastLine"] == "FINISHED", "the flood to end", 120
        )
        assert memory() - before < 16_000_000
        skipped_to_the_end = stalled.expect("FINISHED")
        assert "\x1bc" in skipped_to_the_end
        assert len(skipped_to_the_end) < 20_000_000


@pytest.mark.slow
def test_a_client_that_answers_a_ping_late_stays_connected(server):
    client = WebSocket(server.port, "/api/terminal/ws", {"Cookie": server.api.headers["Cookie"]})
    with client.socket, client.stream:
        time.sleep(23)  # A second ping is due by now, and the first has yet to time out.
        for _ in range(23):
            client.answer_pings()
            time.sleep(1)

        client.send(frame(PING, payload=b"still here"))

        assert client.receive().endswith(b"still here")
