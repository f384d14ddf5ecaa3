import asyncio
import time

from admin_policy.datadir import write_atomically
from sessions.host.keeper.control import Control
from sessions.host.keeper.hub import Hub
from sessions.host.keeper.relayed.adapter import AdapterTerminal
from sessions.host.keeper.relayed.runner import RunnerTerminal
from sessions.host.keeper.stage import stopped
from sessions.host.paths import SessionFiles, write_message
from sessions.wire import unix
from sessions.wire.draining import last_words
from sessions.wire.job import Job, Outcome, Status


class Relay:
    def __init__(self, files: SessionFiles, job: Job) -> None:
        self._files, self._job = files, job
        self.hub = Hub(files, elapsed=job.elapsed + time.time() - files.job.stat().st_mtime)
        self.control = Control(files, self._status)

    async def keep(self) -> None:
        """Until web has no more use for it. Whatever the far end does, the session goes on."""
        hub, files = self.hub, self._files
        if self._job.source == "runner":
            hub.connect(terminal := RunnerTerminal(hub))
            await asyncio.get_running_loop().create_unix_server(
                terminal.new_link, sock=unix.listen(files.runner_socket)
            )
        else:
            hub.connect(AdapterTerminal(hub, self.control))
        if earlier := files.screen.read_bytes():
            hub.screen.feed(earlier.rstrip() + b"\r\n")
        hub.begin_interactive(is_agent=False)
        await self.control.wait_until(stopped)
        await last_words(lambda: hub.activity.last_output_at)
        hub.disconnect()
        write_atomically(files.screen, hub.screen.flowing_text())
        hub.recorder.close()
        write_message(files.outcome, Outcome("stopped"))
        await hub.close("session ended")

    def _status(self) -> Status:
        screen = self.hub.screen
        activity = self.hub.activity.judge(screen.title)
        return Status(phase="interactive", activity=activity, last_line=screen.last_line())
