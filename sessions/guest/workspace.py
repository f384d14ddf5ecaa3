"""All the git that Crabfleet runs on a workspace. Each use gets a sandbox of its own.

The tasks take their arguments as JSON on standard input. When `save` succeeds, what
it writes to standard error is for the person who reviews the work.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from .combining import combine
from .furnish import point_origin
from .git import GIT, attempt, exists, git, output_of, succeeds
from .prepared import adopt, move_in_repository

RESULT_REF = "refs/crabfleet/result"
LARGE_FILES_REF = "refs/crabfleet/large-files"
GITLINK = "160000"


def checkout(mirror: str, base_branch: str, base_commit: str, branch: str, origin: str) -> None:
    os.environ["GIT_LFS_SKIP_SMUDGE"] = "1"  # This sandbox has no gateway; the next one has.
    switch = ["-c", "checkout.workers=0", "checkout", "-q", "--force", "-B", branch, base_commit]
    if not (adopt(partial(clone, mirror, base_branch), base_commit) and succeeds(*switch)):
        remove_leftovers()
        clone(mirror, base_branch, ".")
        git(*switch)
    point_origin(mirror, origin)  # A read-only sandbox could not do it later.


def remove_leftovers() -> None:
    """Of a checkout that was cut short, or a prepared one that is of no use."""
    for leftover in Path().iterdir():
        if leftover.is_dir() and not leftover.is_symlink():
            shutil.rmtree(leftover)
        else:
            leftover.unlink()


def clone(mirror: str, base_branch: str, target: str) -> None:
    # Objects are borrowed from the read-only mirror, so a long history costs nothing.
    git("clone", "--quiet", "--shared", "--no-checkout", f"--branch={base_branch}", mirror, target)
    # Running the tests leaves these, and a repo with no .gitignore would get them in its diff.
    (info := Path(target, ".git/info")).mkdir(exist_ok=True)
    (info / "exclude").write_text("__pycache__/\n")


def restore() -> None:
    """Put the files back as they were saved. Ignored ones, such as installed packages, stay."""
    git("reset", "--quiet", "--hard", RESULT_REF)
    git("clean", "--quiet", "--force", "-d")


class Saver:
    """Commits everything to the work's branch, in whatever state the repository was left."""

    def __init__(
        self, mirror: str, base_branch: str, base_commit: str, branch: str, message: str
    ) -> None:
        self.mirror, self.base_branch, self.base_commit = mirror, base_branch, base_commit
        self.branch, self.message = branch, message
        self.upstream = ["--not", base_commit, "--remotes=origin"]

    def save(self) -> None:
        """Writes a bundle of all the new commits, if there are any, to standard output."""
        if not succeeds("rev-parse", "--git-dir"):
            self.replace_repository()
        # Nothing else is running, so any lock was left by a command that was killed.
        for lock in [*Path(".git").glob("*.lock"), *Path(".git/refs").rglob("*.lock")]:
            lock.unlink()
        self.abandon_rebase()
        self.return_to_the_work()
        commit = self.commit_files()
        previous = f"refs/heads/{self.branch}"
        if self.commits_in(previous, "--not", commit, "--remotes=origin") and not self.is_on(
            previous
        ):
            self.set_aside(previous, "replaced")
        git("update-ref", previous, commit)
        git("symbolic-ref", "HEAD", previous)
        git("update-ref", RESULT_REF, commit)
        for operation in ("merge", "cherry-pick", "revert"):
            succeeds(operation, "--quit")
        if Path(".git/rebase-apply").exists():  # Only then, since it first looks at every file.
            succeeds("am", "--quit")
        self.mention_what_is_left_out()

        stash = ["refs/stash"] if exists("refs/stash") else []
        everything = [RESULT_REF, "--branches", *stash, f"^{self.base_commit}"]
        if self.commits_in(*everything):
            everything += self.pack_large_files()
            os.execvp("git", [*GIT, "bundle", "create", "--quiet", "-", *everything])

    def pack_large_files(self) -> list[str]:
        """New commits hold only pointers to LFS objects, so those leave as blobs beside them."""
        if not Path(".git/lfs/objects").is_dir():
            return []
        history = [
            "log",
            "--format=",
            "--patch",
            "--no-textconv",
            "--no-ext-diff",
            "-G^oid sha256:",
        ]
        added = output_of(*history, "--branches", f"^{self.base_commit}", "--")
        objects = {
            oid: path
            for oid in re.findall(r"(?m)^\+oid sha256:([0-9a-f]{64})$", added)
            if (path := Path(".git/lfs/objects", oid[:2], oid[2:4], oid)).is_file()
        }
        if not objects:
            return []
        paths = "".join(f"{path}\n" for path in objects.values())
        blobs = git("hash-object", "-w", "--no-filters", "--stdin-paths", stdin=paths).split()
        entries = (f"100644 blob {blob}\t{oid}\n" for oid, blob in zip(objects, blobs, strict=True))
        tree = git("mktree", stdin="".join(entries))
        git("update-ref", LARGE_FILES_REF, git("commit-tree", "--no-gpg-sign", tree, stdin="LFS"))
        return [LARGE_FILES_REF]

    def replace_repository(self) -> None:
        """The agent removed or broke .git, but its files can still be saved."""
        if os.path.lexists(".git"):
            shutil.move(".git", tempfile.mkdtemp(prefix="broken-git-", dir=Path.home()))
        move_in_repository(partial(clone, self.mirror, self.base_branch))
        git("reset", "--quiet", self.base_commit)

    def abandon_rebase(self) -> None:
        """Halfway through one, HEAD lacks the commits that are still to be replayed."""
        if Path(".git/rebase-merge").exists() or Path(".git/rebase-apply/rebasing").exists():
            self.set_aside(self.commit_files(), "unfinished-rebase")
            git("rebase", "--abort")

    def return_to_the_work(self) -> None:
        """If HEAD has gone off to look at upstream, go back to the branch that has the commits."""
        if self.commits_in("HEAD", *self.upstream) or self.is_on(f"refs/heads/{self.branch}"):
            return
        for name in [self.branch, *branches_newest_first()]:
            if self.commits_in(f"refs/heads/{name}", *self.upstream):
                if not succeeds("switch", "--quiet", name):  # It takes uncommitted changes along.
                    self.set_aside(self.commit_files(), "uncommitted")
                    git("switch", "--quiet", "--force", name)
                return

    def commit_files(self) -> str:
        """A commit that holds the files as they are. It is HEAD if they are as HEAD has them."""
        head = git("rev-parse", "HEAD") if exists("HEAD") else self.base_commit
        stage_everything(head)
        tree = git("write-tree")
        merging = ["-p", "MERGE_HEAD"] if exists("MERGE_HEAD") else []
        if not merging and tree == git("rev-parse", f"{head}^{{tree}}"):
            return head
        return git("commit-tree", "--no-gpg-sign", "-p", head, *merging, tree, stdin=self.message)

    def set_aside(self, commit: str, why: str) -> None:
        git("branch", "--force", f"{why}-{git('rev-parse', '--short', commit)}", commit)

    def mention_what_is_left_out(self) -> None:
        left = [
            f"the branch {name}"
            for name in branches_newest_first()
            if self.commits_in(f"refs/heads/{name}", *self.upstream, "HEAD")
        ]
        left += [f"the tag {name}" for name in self.tags_with_own_commits()]
        left += [f"the worktree {path}" for path in worktrees() if has_own_work(path)]
        left += ["a git stash"] if exists("refs/stash") else []
        left += [f"files in the submodule {path}" for path in gitlinks() if has_own_work(path)]
        if left:
            print(
                f"Left in the workspace, and not part of these changes: {', '.join(left)}.",
                file=sys.stderr,
                flush=True,
            )

    def tags_with_own_commits(self) -> list[str]:
        upstreams = set(output_of(f"--git-dir={self.mirror}", "tag").split())
        return [
            name
            for name in git("tag").split()
            if name not in upstreams
            and self.commits_in(f"refs/tags/{name}", *self.upstream, "--branches")
        ]

    @staticmethod
    def commits_in(*revisions: str) -> bool:
        return bool(attempt("rev-list", "--max-count=1", *revisions, "--").stdout)

    @staticmethod
    def is_on(ref: str) -> bool:
        return output_of("symbolic-ref", "HEAD") == ref


def branches_newest_first() -> list[str]:
    return git(
        "for-each-ref", "--sort=-committerdate", "--format=%(refname:lstrip=2)", "refs/heads"
    ).split()


def gitlinks() -> list[str]:
    entries = git("ls-files", "-z", "--stage").split("\0")
    return [entry.partition("\t")[2] for entry in entries if entry.startswith(GITLINK)]


def worktrees() -> list[str]:
    """The linked ones. Those in the sandbox's /tmp have already gone."""
    return re.findall(r"(?m)^worktree (.+)$", output_of("worktree", "list", "--porcelain"))[1:]


def has_own_work(checkout: str) -> bool:
    if not Path(checkout, ".git").exists():
        return any(Path(checkout).glob("*"))
    unpushed = ["rev-list", "--max-count=1", "HEAD", "--not", "--remotes", "--tags"]
    return any(output_of("-C", checkout, *each) for each in (["status", "--short"], unpushed))


def stage_everything(head: str) -> None:
    declared = attempt("config", "-z", "--file=.gitmodules", "--get-regexp", r"\.path$").stdout
    submodules = {entry.partition("\n")[2] for entry in os.fsdecode(declared).split("\0")}
    for path in set(gitlinks()) - submodules:
        if Path(path, ".git").exists():  # A repository made here, and added as a pointer.
            git("update-index", "--force-remove", "--", path)
    with nested_repositories_hidden():
        if b"Permission denied" in (first := attempt("add", "--all")).stderr:
            subprocess.run(["chmod", "-R", "u+rX", "."], capture_output=True)
        if first.returncode or first.stderr:
            git("add", "--all")
    unstage_line_ending_changes(head)


def unstage_line_ending_changes(head: str) -> None:
    """Git would rewrite an untouched file that was committed against its attributes."""
    fields = git("diff-index", "--cached", "-z", "--diff-filter=M", head, "--").split("\0")
    changed = {
        path: (mode, old_blob)
        for record, path in zip(fields[::2], fields[1::2], strict=False)
        for old_mode, mode, old_blob, *_ in [record[1:].split()]
        if mode == old_mode and mode.startswith("100") and path.isprintable() and path[0] != '"'
    }
    if changed:
        as_they_are = git(
            "hash-object", "--no-filters", "--stdin-paths", stdin="\n".join(changed) + "\n"
        )
        pairs = zip(changed.items(), as_they_are.split(), strict=True)
        untouched = [
            f"{mode} {blob}\t{path}\0" for (path, (mode, blob)), now in pairs if blob == now
        ]
        git("update-index", "-z", "--index-info", stdin="".join(untouched))


@contextmanager
def nested_repositories_hidden() -> Iterator[None]:
    """Git would save a repository made inside this one as a bare pointer, without its files."""
    hidden: dict[Path, Path] = {}
    try:
        while nested := [
            Path(name, ".git")
            for name in git("ls-files", "-z", "--others", "--exclude-standard").split("\0")
            if name.endswith("/")
        ]:
            for original in nested:
                shelf = tempfile.mkdtemp(prefix="nested-", dir=".git")
                hidden[original] = original.rename(Path(shelf, "git"))
        yield
    finally:
        for original, shelved in hidden.items():
            shelved.rename(original)
            shelved.parent.rmdir()


if __name__ == "__main__":
    if sys.argv[1] == "checkout":
        checkout(**json.load(sys.stdin))
    elif sys.argv[1] == "combine":
        print(*combine(**json.load(sys.stdin)), sep="\n")
    elif sys.argv[1] == "restore":
        restore()
    else:
        Saver(**json.load(sys.stdin)).save()
