"""A keeper: the process that owns one session's sandbox and terminal.

Its host starts it holding the session's lock, with both its sockets already listening.
"""

import asyncio
import os
import socket
import sys
from pathlib import Path

from admin_policy.datadir import DataDir
from sessions.host.keeper.declarations import import_pyghostty
from sessions.host.paths import SessionFiles, read_message
from sessions.host.sandbox import Sandbox
from sessions.wire.job import Job
from sessions.wire.unix import sign_lock


async def main(
    root: str, session_id: str, bwrap: str, lock: str, viewers: str, control: str
) -> None:
    sign_lock(int(lock))
    data = DataDir(Path(root))
    import_pyghostty(data)  # Before these, which would import it the slow way.
    from sessions.host.keeper.connection import Connection
    from sessions.host.keeper.keeper import keep
    from sessions.host.keeper.stage import Stage

    files = SessionFiles(data, session_id)
    job = read_message(files.job, Job)
    if job.source == "sandbox":
        stage = Stage(Sandbox(data, job), Path(bwrap))
        hub, line, work = stage.hub, stage.control, keep(stage)
    else:
        from sessions.host.keeper.relayed.relay import Relay

        relay = Relay(files, job)
        hub, line, work = relay.hub, relay.control, relay.keep()
    await asyncio.get_running_loop().create_unix_server(
        lambda: Connection(hub), sock=socket.socket(fileno=int(viewers)), backlog=1024
    )
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(line.serve(socket.socket(fileno=int(control))))
        await work
        os._exit(0)  # The host is waiting, and everything is on disk.


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
