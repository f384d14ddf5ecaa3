import asyncio
import logging
import os
import resource
import sys
from concurrent.futures import ThreadPoolExecutor

from admin_policy.datadir import DataDir
from sessions.host.paths import HostFiles
from sessions.host.server import Host
from sessions.wire import logs, unix

logger = logging.getLogger("sessions.host")


async def main(data: DataDir, lock: int) -> None:
    # Threads here only wait for git, and a slow clone must not hold up other sessions.
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(max_workers=256))
    for session_id in HostFiles(data).session_ids():
        logger.info("Returning to %s", session_id)
    logger.info("Started")
    await Host(data).serve(lock)
    os._exit(0)  # Without waiting for those threads: the next host repeats their work.


if __name__ == "__main__":
    os.umask(0o022)  # Sandboxes read their files as another user; the data directory is private.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 65536), most_files))
    data = DataDir.locate().create()
    logs.configure(data)
    lock = unix.try_lock(HostFiles(data).lock)
    if lock is None:
        sys.exit(f"A host is already running on {data.root}.")
    unix.sign_lock(lock)
    asyncio.run(main(data, lock))
