"""What all the sessions on one host share."""

import asyncio
import os
from collections import defaultdict
from pathlib import Path

from admin_policy.datadir import ADDRESS_VARIABLE, DataDir
from admin_policy.git import Branches, Remote
from sessions.host import mirrors
from sessions.host.gateway.certificates import Authority
from sessions.host.gateway.proxy import Gateway
from sessions.host.paths import HostFiles
from sessions.host.prepared_checkouts import PreparedCheckouts
from sessions.host.probe import find_bubblewrap
from sessions.host.pulses import Pulses
from sessions.host.web import Web


class Machine:
    def __init__(self, data: DataDir) -> None:
        self.data = data
        self.files = HostFiles(data)
        self.address = os.environ.get(ADDRESS_VARIABLE, "")
        """Set if it is one of several."""
        self.copying: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self.web = Web(self.files)
        self.pulses = Pulses(self.web)
        self.authority = Authority(self.files.certificate_authority)
        self.gateway = Gateway(self.authority)
        self.prepared = PreparedCheckouts(self.files)
        self._bwrap: Path | None = None
        self._mirror_locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def bubblewrap(self) -> Path:
        """Raises NoSandbox. A failure is not remembered, so mending it needs no restart."""
        self._bwrap = self._bwrap or await asyncio.to_thread(find_bubblewrap)
        return self._bwrap

    async def refresh_mirror(self, name: str, remote: Remote, extra_ref: str = "") -> Branches:
        """A fetch goes on if its session is stopped: the next one needs it, and waits its turn."""

        async def refresh() -> Branches:
            async with self._mirror_locks[name]:
                return await asyncio.to_thread(
                    mirrors.refresh, self.files.mirror(name), remote, extra_ref
                )

        return await asyncio.shield(refresh())
