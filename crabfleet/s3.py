"""S3-compatible storage, which fails quickly and as a disk does: with OSError."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from storages.backends.s3 import S3Storage

from admin_policy.errors import Unavailable

IMPATIENT = Config(
    connect_timeout=3, read_timeout=15, retries={"total_max_attempts": 2}, max_pool_connections=32
)


class StorageFailure(Unavailable, OSError):
    pass


@contextmanager
def failing_as_a_disk() -> Iterator[None]:
    try:
        yield
    except (BotoCoreError, ClientError) as error:
        raise StorageFailure("storage is not answering; try again in a moment") from error


class Storage(S3Storage):
    def get_default_settings(self) -> dict[str, Any]:
        ours = {"client_config": IMPATIENT, "max_memory_size": 8 * 1024 * 1024}
        return {**super().get_default_settings(), **ours}

    @cached_property
    def connection(self) -> Any:
        """The stock one is made anew in each thread, which is each request, and takes 0.1 s."""
        return super().connection

    @failing_as_a_disk()
    def _open(self, name: str, mode: str = "rb") -> Any:
        file = super()._open(name, mode)
        file.seek(0)  # Downloads it.
        return file

    _save = failing_as_a_disk()(S3Storage._save)
    delete = failing_as_a_disk()(S3Storage.delete)
    exists = failing_as_a_disk()(S3Storage.exists)
    listdir = failing_as_a_disk()(S3Storage.listdir)
    get_modified_time = failing_as_a_disk()(S3Storage.get_modified_time)
