"""Reading the card templates that a repo brings."""

from pathlib import Path

from admin_policy.git import git

FOLDER = ".crabfleet/workflows/"
MAX_TEMPLATES, MAX_BYTES = 50, 32 * 1024


def templates_on(mirror: Path, branch: str) -> dict[str, str]:
    """By file name. One that is too large has no text."""
    listing = git("ls-tree", "-z", "--long", f"refs/heads/{branch}", FOLDER, repository=mirror)
    found: dict[str, str] = {}
    for entry in filter(None, listing.split("\0")):
        facts, _, path = entry.partition("\t")
        mode, _, blob, size = facts.split()
        if mode.startswith("100") and path.lower().endswith(".md") and len(found) < MAX_TEMPLATES:
            fits = int(size) <= MAX_BYTES
            text = git("cat-file", "blob", blob, repository=mirror) if fits else ""
            found[path.removeprefix(FOLDER)] = text
    return found
