"""Reading a folder into a `Repo`. It runs nothing, and a broken file is only a listed problem."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from admin_policy.text import one_line
from sessions.front_matter import Problem, split_front_matter
from sessions.manifests.fields import Fields, Note
from sessions.manifests.files import RepoFiles
from sessions.manifests.names import repo_name
from sessions.manifests.prose import read_prose
from sessions.manifests.shapes import FileProblem, Repo
from sessions.manifests.structured import read_io, read_manifest, read_tick
from sessions.manifests.tools import Toolbox

MANIFESTS = ("MANIFEST.md", "MANIFEST.yaml", "MANIFEST.yml", "MANIFEST.json")
OUR_KEYS = re.compile(r"""(?i)\b(?:tools|provides|depends_on|ticks)["']?[ \t]*:""")
MAX_PROBLEMS = 50


def read_repo(folder: Path, name: str = "") -> Repo:
    """`name` replaces the one that the repo gives itself."""
    return _Reader(RepoFiles(folder)).read(name)


def scan(folder: Path) -> list[Repo]:
    """The repos with a manifest: the folder itself, and those directly in it."""
    candidates = map(RepoFiles, [folder, *sorted(folder.iterdir())])
    found = {files.root: files for files in candidates if _manifests(files)}
    return [_Reader(files).read("") for files in found.values()]


def _manifests(files: RepoFiles) -> list[str]:
    found = filter(None, map(files.spelling, MANIFESTS))
    return [file for file in found if _is_ours(files, file)]


def _is_ours(files: RepoFiles, file: str) -> bool:
    if file in MANIFESTS or file.lower().endswith(".md"):
        return True
    # Web apps, extensions and clusters have a manifest.json or manifest.yaml of their own.
    with suppress(Problem):
        return bool(OUR_KEYS.search(files.text(file)))
    return False


class _Reader:
    def __init__(self, files: RepoFiles) -> None:
        self.files = files
        self.repo = Repo("", str(files.root), _manifests(files))
        self.toolbox = Toolbox(files, self._note)

    def read(self, name: str) -> Repo:
        repo = self.repo
        for file in repo.manifests:
            with self._noting(file) as note:
                self._read_manifest(file, note)
        if file := self.files.spelling("TICK.md"):
            with self._noting(file) as note:
                read_tick(self._front_matter(file, note), repo.tick)
        if file := self.files.spelling("IO.md"):
            with self._noting(file) as note:
                read_io(self._front_matter(file, note), repo.io)
        repo.name = name or repo_name(repo.name) or repo_name(self.files.root.name) or "repo"
        repo.provides = list(dict.fromkeys(filter(None, repo.provides)))
        repo.tools = self.toolbox.gather()
        for tool in repo.tools:
            tool.repo = repo.name
        repo.problems.sort(key=lambda problem: (problem.file, problem.line))
        return repo

    def _read_manifest(self, file: str, note: Note) -> None:
        text, body = self.files.text(file), ""
        if file.lower().endswith(".md"):
            source, body = split_front_matter(text)
            fields = Fields.from_yaml(source, note)
        elif file.lower().endswith(".json"):
            fields = Fields.from_json(text, note)
        else:
            fields = Fields.from_yaml(text, note)
        read_manifest(fields, file, self.repo, self.toolbox)
        read_tick(fields.section("ticks"), self.repo.tick)
        read_io(fields.section("io"), self.repo.io)
        first_line = text.count("\n") - body.count("\n") + 1
        read_prose(body, first_line, file, self.repo, self.toolbox, note)

    def _front_matter(self, file: str, note: Note) -> Fields:
        return Fields.from_yaml(split_front_matter(self.files.text(file))[0], note)

    @contextmanager
    def _noting(self, file: str) -> Iterator[Note]:
        def note(problem: Problem) -> None:
            self._note(FileProblem(file, problem.line, one_line(problem.cause)))

        try:
            yield note
        except Problem as problem:
            note(problem)

    def _note(self, problem: FileProblem) -> None:
        if len(self.repo.problems) < MAX_PROBLEMS and problem not in self.repo.problems:
            self.repo.problems.append(problem)
