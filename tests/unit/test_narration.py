import pytest

from admin_policy.text import printable
from sessions.agents.base import Turn
from sessions.agents.codex import Codex

ESCAPES = "\x1b]52;c;aGk=\x07\x1b[2J\x9b2J\ud800"


def narrate(event, turn=None):
    return Codex().narrate(event, turn or Turn())


def completed(**item):
    return {"type": "item.completed", "item": item}


def test_a_command_reads_as_a_person_would_write_it():
    started = {
        "type": "item.started",
        "item": {"type": "command_execution", "command": "/bin/bash -lc 'make test'"},
    }
    output = "".join(f"line {number}\n" for number in range(1000))

    text = printable(
        narrate(started)
        + narrate(completed(type="command_execution", aggregated_output=output, exit_code=2))
    )

    assert text.startswith("\n$ make test\n  line 0\n")
    assert "… 968 more lines" in text
    assert text.endswith("  line 999\n  exit status 2\n")


@pytest.mark.parametrize(
    "event",
    [
        completed(type="agent_message", text=f"a{ESCAPES}"),
        completed(type="command_execution", aggregated_output=f"a{ESCAPES}"),
        completed(type="file_change", changes=[{"path": ESCAPES}]),
        {"type": "error", "message": ESCAPES},
    ],
)
def test_an_agents_text_cannot_drive_the_terminal(event):
    text = narrate(event).encode()

    assert text
    assert not [sequence for sequence in (b"\x1b]", b"\x1b[2J", b"\xc2\x9b") if sequence in text]


def test_a_retry_is_no_failure_and_a_thread_id_is_never_an_option():
    turn = Turn()

    narrate({"type": "error", "message": "Reconnecting... 1/5"}, turn)
    narrate({"type": "thread.started", "thread_id": "--oss"}, turn)

    assert turn == Turn()


@pytest.mark.parametrize(
    "event",
    [
        {},
        {"type": "item.completed"},
        completed(type="file_change", changes=7),
        completed(type="new"),
    ],
)
def test_an_unknown_event_shows_nothing(event):
    assert narrate(event) == ""
