"""A watched repo's outputs: the files behind its `pushes`, and whatever is in `outputs/`."""

import os
from contextlib import suppress
from pathlib import Path, PurePosixPath

from admin_policy.text import printable
from sessions.manifests.files import Outside, RepoFiles
from sessions.manifests.replies import Output
from sessions.manifests.shapes import Repo

MAX_UNDECLARED = 20
TAIL_BYTES = 4096


def pull_outputs(repo: Repo) -> list[Output]:
    files = RepoFiles(Path(repo.path))
    found = files.files_in(files.spelling("outputs") or "outputs")
    by_stem = {PurePosixPath(path).stem.lower(): path for path in found}
    outputs = [
        _output(files, push.name, push.path or by_stem.get(push.name.lower(), ""))
        for push in repo.io.pushes
    ]
    declared = {output.path for output in outputs}
    others = [path for path in found if path not in declared]
    with suppress(OSError):
        others.sort(key=lambda path: -(files.root / path).stat().st_mtime)
    return outputs + [
        _output(files, PurePosixPath(path).stem, path) for path in others[:MAX_UNDECLARED]
    ]


def _output(files: RepoFiles, name: str, path: str) -> Output:
    with suppress(OSError, Outside):
        if files.has(path):
            with files.locate(path).open("rb") as file:
                stat = os.fstat(file.fileno())
                start = file.seek(max(0, stat.st_size - TAIL_BYTES))
                text = printable(file.read(TAIL_BYTES).decode("utf-8-sig", errors="replace"))
            return Output(name, path, stat.st_size, stat.st_mtime, text, truncated=start > 0)
    return Output(name)
