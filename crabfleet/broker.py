"""Celery's broker with no Redis: kombu's filesystem transport, made atomic.

The stock one lets a worker read a message before it is written, and passes messages through
the system's temporary directory.
"""

import time
import uuid
from pathlib import Path
from queue import Empty
from typing import Any

from kombu.transport import filesystem, virtual
from kombu.utils.json import dumps, loads

from admin_policy.datadir import write_atomically


class Channel(filesystem.Channel):
    # With no fan-out, bindings stay in memory and the stock exchange files are never needed.
    supports_fanout = False

    def get_table(self, exchange: str) -> Any:
        return virtual.Channel.get_table(self, exchange)

    def _put(self, queue: str, payload: Any, **kwargs: Any) -> None:  # type: ignore[override]
        name = f"{time.time_ns()}_{uuid.uuid4().hex}.{queue}.msg"
        write_atomically(Path(self.data_folder_out, name), dumps(payload).encode())

    def _get(self, queue: str, timeout: float | None = None) -> Any:
        for path in sorted(Path(self.data_folder_in).iterdir()):
            if path.name.partition(".")[2] != f"{queue}.msg":
                continue
            try:
                content = path.read_bytes()
                path.unlink()  # Of the workers that read it, only one can remove it.
                return loads(content)
            except (FileNotFoundError, ValueError):
                continue
        raise Empty


class Transport(filesystem.Transport):
    Channel = Channel
