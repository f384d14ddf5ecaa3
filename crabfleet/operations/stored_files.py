"""Everything in a Django storage, be it a folder or a bucket."""

from collections.abc import Iterator

from django.core.files.storage import Storage


def names_in(storage: Storage, folder: str = "") -> Iterator[str]:
    try:
        folders, files = storage.listdir(folder)
    except FileNotFoundError:  # Nothing has been stored there yet.
        return
    yield from (folder + name for name in files)
    for name in folders:
        yield from names_in(storage, f"{folder}{name}/")
