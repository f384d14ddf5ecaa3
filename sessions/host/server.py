"""The host: one per machine. It looks after sessions, and answers web and the worker."""

import asyncio
import logging
import os
import signal
from contextlib import suppress

from admin_policy.datadir import DataDir
from admin_policy.git import GitError, end_running_commands
from sessions.host import copies, diffs, heartbeat, merging, mirrors, removal, saved_work
from sessions.host.machine import Machine
from sessions.host.paths import SessionFiles, WorkspaceFiles
from sessions.host.probe import NoSandbox, describe_sandbox
from sessions.host.steward import Steward
from sessions.host.switchboard import Switchboard
from sessions.wire import unix
from sessions.wire.calls import (
    AboutWork,
    Call,
    CheckSandbox,
    Compare,
    Discard,
    FetchCopies,
    HandInCopy,
    Merge,
    NoteUse,
    PruneCaches,
    ReadDiff,
    ReadWorkflow,
    Reply,
    Request,
    Sync,
)

logger = logging.getLogger(__name__)

MAX_REQUEST = 4 * 1024 * 1024


class Host:
    def __init__(self, data: DataDir) -> None:
        self._machine = Machine(data)
        self._stewards: dict[str, tuple[Steward, asyncio.Task[None]]] = {}

    async def serve(self, lock: int) -> None:
        """Run until SIGTERM. Keepers are left running, for the next host to find."""
        terminated = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, terminated.set)
        listener = unix.listen(self._machine.files.socket)
        server = await asyncio.start_unix_server(self._answer, sock=listener, limit=MAX_REQUEST)
        machine = self._machine
        port = machine.address and await Switchboard(machine.data).listen(machine.address)
        self._sync(machine.files.session_ids())
        beating = asyncio.create_task(heartbeat.beat(machine, self._sync))
        await terminated.wait()
        beating.cancel()
        server.close()
        if port:
            port.close()
        await self._dismiss_stewards()
        os.close(lock)  # The next host can start while this one finishes its last replies.
        await self._machine.gateway.retire()

    async def stop_sessions(self) -> int:
        """Stop every keeper, and count the sandboxes. The next host delivers the reports."""
        self._sync(self._machine.files.session_ids())
        stewards = [steward for steward, _ in self._stewards.values()]
        for steward in stewards:
            steward.stop()
        for steward in stewards:
            await steward.saved.wait()
        sandboxes = sum(not steward.is_relayed() for steward in stewards)
        await self._dismiss_stewards()
        return sandboxes

    def _sync(self, session_ids: list[str]) -> None:
        for session_id in session_ids:
            if session_id in self._stewards:
                self._stewards[session_id][0].sync()
            else:
                steward = Steward(self._machine, session_id)
                task = asyncio.create_task(self._run_steward(session_id, steward))
                self._stewards[session_id] = steward, task

    async def _run_steward(self, session_id: str, steward: Steward) -> None:
        try:
            is_wanted_again = await steward.run()
        except Exception:
            logger.exception("Lost track of %s; the next reconciliation picks it up", session_id)
            is_wanted_again = False
        finally:
            del self._stewards[session_id]
        if is_wanted_again:
            self._sync([session_id])

    async def _dismiss_stewards(self) -> None:
        tasks = [task for _, task in self._stewards.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        end_running_commands()

    async def _answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(ConnectionError):
            if line := await reader.readline():
                try:
                    reply = Reply(
                        text=await self._carry_out(Request.model_validate_json(line).call)
                    )
                except (GitError, NoSandbox, OSError) as error:
                    reply = Reply(error=str(error))
                writer.write(reply.model_dump_json().encode())
                await writer.drain()
        writer.close()

    async def _carry_out(self, call: Call) -> str:
        machine = self._machine
        match call:
            case Sync():
                self._sync(call.session_ids)
            case NoteUse():
                os.utime(SessionFiles(machine.data, call.session_id).door)  # For the watchdog.
            case PruneCaches():
                await asyncio.to_thread(removal.prune_caches, machine.data, call.unused_since)
                await machine.prepared.prune(call.mirrors_in_use)
            case Discard():
                await asyncio.to_thread(removal.discard_workspace, machine.data, call)
            case HandInCopy():
                return await copies.hand_in(machine, call)
            case FetchCopies():
                await copies.fetch(machine, call)
            case CheckSandbox():
                return await asyncio.to_thread(describe_sandbox, with_images=call.with_images)
            case ReadWorkflow():
                branches = await machine.refresh_mirror(call.mirror, call.remote)
                mirror = machine.files.mirror(call.mirror)
                branch = branches.choose(usual=call.usual_branch)
                source = await asyncio.to_thread(mirrors.workflow_on, mirror, branch)
                return source.model_dump_json()
            case _:
                return await self._use_saved_work(call)
        return ""

    async def _use_saved_work(self, call: AboutWork) -> str:
        machine = self._machine
        repository = WorkspaceFiles(machine.data, call.workspace).repository
        if isinstance(call, Compare):
            return (await asyncio.to_thread(diffs.compare, repository, call)).model_dump_json()
        if isinstance(call, ReadDiff):
            return (await asyncio.to_thread(diffs.excerpt, repository, call)).model_dump_json()
        if isinstance(call, Merge):
            branches = await machine.refresh_mirror(call.mirror, call.remote)
            tip = branches.tips[branches.choose(call.target)]
            return (await asyncio.to_thread(merging.merge, repository, tip, call)).model_dump_json()
        return await asyncio.to_thread(saved_work.push, repository, call)
