"""A person's skills: folders with a SKILL.md, which every agent finds in its home."""

import io
import re
import zipfile
import zlib
from base64 import b64decode, b64encode
from pathlib import PurePosixPath

from django.db import transaction

from admin_policy.audit import record_audit
from admin_policy.errors import BadInput, TooLarge, TooMany
from admin_policy.models import User
from admin_policy.text import one_line
from sessions import front_matter
from sessions.models import Skill

MAX_BYTES, MAX_FILES, MAX_SKILLS = 2 * 1024 * 1024, 500, 50
TOO_LARGE = f"an upload may hold at most {MAX_FILES} files and {MAX_BYTES >> 20} MiB"
MAIN_FILE = "SKILL.md"


@transaction.atomic
def add_skills(upload: bytes, *, actor: User) -> list[str]:
    """Takes a SKILL.md, or a zip of one or more skills. A name that is in use is replaced."""
    if len(upload) > MAX_BYTES:
        raise TooLarge(TOO_LARGE)
    files = _unzipped(upload) if upload.startswith(b"PK") else {PurePosixPath(MAIN_FILE): upload}
    names = []
    for main in [path for path in files if path.name.lower() == MAIN_FILE.lower()]:
        name, text = _read_main_file(files[main], main)
        own = {
            str(path.relative_to(main.parent)): content
            for path, content in files.items()
            if path.is_relative_to(main.parent) and path != main
        } | {MAIN_FILE: text.encode()}
        stored = {path: b64encode(content).decode() for path, content in own.items()}
        Skill.objects.update_or_create(owner=actor, name=name, defaults={"files": stored})
        record_audit("skill.set", actor=actor, target=name)
        names.append(name)
    if not names:
        raise BadInput(f"that zip has no {MAIN_FILE}")
    if Skill.objects.filter(owner=actor).count() > MAX_SKILLS:
        raise TooMany(f"you can have at most {MAX_SKILLS} skills")
    return names


@transaction.atomic
def remove_skill(name: str, *, actor: User) -> None:
    if Skill.objects.filter(owner=actor, name=name).delete()[0]:
        record_audit("skill.removed", actor=actor, target=name)


def files_of(user: User) -> dict[str, bytes]:
    return {
        f"{skill.name}/{path}": b64decode(content)
        for skill in Skill.objects.filter(owner=user)
        for path, content in skill.files.items()
    }


def _unzipped(upload: bytes) -> dict[PurePosixPath, bytes]:
    try:
        with zipfile.ZipFile(io.BytesIO(upload)) as archive:
            entries = {
                PurePosixPath(each.filename.replace("\\", "/")): each
                for each in archive.infolist()
                if not (each.is_dir() or each.filename.startswith("__MACOSX/"))
            }
            if len(entries) > MAX_FILES or sum(e.file_size for e in entries.values()) > MAX_BYTES:
                raise TooLarge(TOO_LARGE)
            for path in entries:
                escapes = path.is_absolute() or ".." in path.parts or not path.parts
                if escapes or len(bytes(path)) > 200 or entries.keys() & set(path.parents):
                    raise BadInput(
                        f"the zip has a path that cannot be used: {one_line(str(path), 80)}"
                    )
            return {path: archive.read(entry) for path, entry in entries.items()}
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
        raise BadInput(f"that zip cannot be read: {error}") from None


def _read_main_file(content: bytes, path: PurePosixPath) -> tuple[str, str]:
    try:
        text = front_matter.decoded(content)
        root = front_matter.compose(front_matter.split_front_matter(text)[0])
        name, description = (
            root and front_matter.find(root, key) for key in ("name", "description")
        )
    except front_matter.Problem as problem:
        raise BadInput(f"{path}, {problem}") from None
    if not (
        name and description and re.fullmatch(r"[a-z0-9][a-z0-9-]{0,63}", str(name.value), re.I)
    ):
        raise BadInput(
            f"{path} needs front matter with a `description`, and a `name` of letters, digits "
            "and dashes"
        )
    return str(name.value).lower(), text.lstrip("\n")
