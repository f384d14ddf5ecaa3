"""A web process's viewers of one session share its connection to the keeper."""

from contextlib import ExitStack

from tests.support.terminal import UNSUBSCRIBE
from tests.support.waiting import until


def test_viewers_share_a_link_yet_each_has_its_own_answers_pace_and_end(server, shell):
    (keeper,) = server.keepers(shell.session)
    with ExitStack() as stack:
        typist, leaver, stalled = viewers = [
            stack.enter_context(server.terminal(shell.session)) for _ in range(3)
        ]
        for viewer in viewers:
            viewer.subscribe()
            viewer.expect("/workspace")
        ends = [each for each in keeper.net_connections("unix") if "viewers" in each.laddr]
        assert len(ends) <= 3, "the listener, and a link from each of at most two web processes"

        leaver.send(UNSUBSCRIBE)
        printed, _ = typist.run("seq 300000")
        assert printed.split() == list(map(str, range(1, 300001)))
        until(lambda: typist.receipts or not typist.receive())
        server.act_on_session(shell.session, "stop")
        while stalled.reply()[1]["type"] != "closed":
            pass

        assert (typist.receipts, stalled.receipts) == (1, 0)
        assert b"299999" in stalled.output
        assert b"\n200000\r" not in stalled.output, "it skipped ahead"
