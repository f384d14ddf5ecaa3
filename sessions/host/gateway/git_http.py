"""Git's smart HTTP and LFS, for the session's repo and those that it may read.

The sandbox talks only to the host, which talks to upstream over whatever that needs. So no
credential is ever on a request that the sandbox wrote.
"""

import asyncio
import json
import re
import zlib
from contextlib import suppress
from pathlib import Path
from typing import IO

from admin_policy.git import GitError, git_environment
from admin_policy.text import one_line
from sessions.host import large_files, pushes
from sessions.host.gateway.calls import Call
from sessions.host.gateway.downstream import READ_SIZE, HttpRefusal
from sessions.wire.orders import GitAccess
from sessions.wire.places import GATEWAY

ENDPOINT = re.compile(
    r"(?P<repo>.+?)(?:\.git)*/(?P<endpoint>info/refs|git-upload-pack|git-receive-pack"
    r"|info/lfs/objects/(?:batch|[0-9a-f]{64}))"
)
UPDATE = re.compile(r"([0-9a-f]{40,64}) ([0-9a-f]{40,64}) ([^\0\n]+)")
PULL_REF = re.compile(rb"ref-prefix (refs/pull/[0-9]{1,10}/(?:head|merge))\b")
FLUSH = b"0000"
MAX_NEGOTIATION, MAX_UPDATES = 64 * 1024 * 1024, 100
LFS_JSON = "application/vnd.git-lfs+json"


def repo_address(call: Call) -> str:
    match = ENDPOINT.fullmatch(call.path)
    return f"{call.host}{match['repo']}".lower() if match else ""


async def serve(call: Call) -> None:
    egress = await call.caller.egress(fresh=call.method == "GET" and "service=" in call.target)
    match, repo = ENDPOINT.fullmatch(call.path), egress.repos.get(repo_address(call))
    if not (match and repo):
        raise HttpRefusal(
            403,
            f"Crabfleet refused {one_line(call.path, 100)}: this session cannot read that repo. "
            "An owner can allow it under Admin > Repos.",
        )
    repositories, endpoint = call.caller.repositories, match["endpoint"]
    mirror = repositories.mirror_of(repo)
    try:
        if endpoint.startswith("info/lfs/"):
            await _serve_large_files(call, repo, endpoint.rpartition("/")[2])
        elif call.target.endswith("git-receive-pack"):
            if repo.mirror != repositories.job.mirror or egress.push is None:
                raise HttpRefusal(
                    403, "Crabfleet sandboxes can push only to the session's own repo"
                )
            if endpoint == "info/refs":
                await _advertise_for_push(call, (await repositories.refresh(repo)).tips)
            elif updates := _read_updates(call.upload):
                doubt = await call.caller.doubt()
                access = egress.push.model_copy(update={"refusal": doubt}) if doubt else egress.push
                verdicts = await repositories.push(repo, access, updates, call.upload)
                await _report(call, verdicts)
            else:  # Git tries its credentials ahead of a large push.
                await call.answer("application/x-git-receive-pack-result", b"")
        else:
            if endpoint == "info/refs":
                await repositories.refresh(repo, "refs/tags/*")  # A tag can come by itself.
            elif wanted := PULL_REF.search(call.body()):
                with suppress(GitError):  # Git will say that there is no such ref.
                    await repositories.refresh(repo, wanted[1].decode())
            await _upload_pack(call, mirror, advertise=endpoint == "info/refs")
    except GitError as error:
        raise HttpRefusal(502, f"Crabfleet could not use the repo upstream: {error}") from error


def _packet(line: str) -> bytes:
    return b"%04x%s" % (len(line.encode()) + 4, line.encode())


async def _upload_pack(call: Call, mirror: Path, *, advertise: bool) -> None:
    request = call.body()
    if call.headers.get("content-encoding") == "gzip":
        with suppress(zlib.error):
            request = zlib.decompressobj(wbits=31).decompress(request, MAX_NEGOTIATION)
    version = "version=2" if "version=2" in call.headers.get("git-protocol", "") else ""
    process = await asyncio.create_subprocess_exec(
        *("git", "upload-pack", "--stateless-rpc", *(["--advertise-refs"] if advertise else [])),
        mirror,
        env=git_environment({"uploadpack.allowFilter": "true"}) | {"GIT_PROTOCOL": version},
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.DEVNULL,
    )
    assert process.stdin and process.stdout  # noqa: PT018
    try:
        process.stdin.write(request)
        process.stdin.close()
        kind = b"advertisement" if advertise else b"result"
        await call.client.begin(200, [(b"content-type", b"application/x-git-upload-pack-" + kind)])
        if advertise and not version:
            await call.client.write(_packet("# service=git-upload-pack\n") + FLUSH)
        while chunk := await process.stdout.read(READ_SIZE):
            await call.client.write(chunk)
    except BaseException:
        process.kill()
        raise
    await call.client.end()


async def _advertise_for_push(call: Call, tips: dict[str, str]) -> None:
    lines = [f"{commit} refs/heads/{name}" for name, commit in tips.items()]
    lines = lines or [f"{'0' * 40} capabilities^{{}}"]
    object_format = "sha256" if lines[0].index(" ") == 64 else "sha1"
    lines[0] += f"\0report-status delete-refs ofs-delta object-format={object_format}"
    packets = [_packet("# service=git-receive-pack\n"), FLUSH, *map(_packet, lines), FLUSH]
    await call.answer("application/x-git-receive-pack-advertisement", b"".join(packets))


def _read_updates(upload: IO[bytes]) -> list[pushes.Update]:
    """Leaves the file at the start of the pack."""
    updates: list[pushes.Update] = []
    while (head := upload.read(4)) != FLUSH:
        if not re.fullmatch(rb"[0-9a-f]{4}", head) or len(updates) == MAX_UPDATES:
            raise HttpRefusal(400, f"That is not a push of at most {MAX_UPDATES} refs")
        line = upload.read(max(int(head, 16) - 4, 0)).decode(errors="replace")
        if update := UPDATE.match(line):
            updates.append(pushes.Update(*update.groups()))
    return updates


async def _report(call: Call, verdicts: dict[str, str]) -> None:
    lines = ["unpack ok"]
    for ref, refusal in verdicts.items():
        lines.append(f"ng {ref} {one_line(refusal)}" if refusal else f"ok {ref}")
        if refusal:
            call.caller.note_refusal(f"Crabfleet refused a push to {ref}: {refusal}")
    packets = b"".join(_packet(f"{line}\n") for line in lines) + FLUSH
    await call.answer("application/x-git-receive-pack-result", packets)


async def _serve_large_files(call: Call, repo: GitAccess, name: str) -> None:
    repositories = call.caller.repositories
    if name == "batch":
        await call.answer_json({"objects": _batch(call)}, LFS_JSON)
    elif call.method == "PUT":
        await asyncio.to_thread(repositories.keep_large_file, name, call.upload)
        await call.answer(LFS_JSON, b"")
    else:
        size = call.target.partition("?size=")[2]
        path = await asyncio.to_thread(
            large_files.download, repositories.mirror_of(repo), repo.remote, name, size
        )
        with path.open("rb") as file:
            await call.client.begin(200, [(b"content-length", b"%d" % path.stat().st_size)])
            while chunk := file.read(READ_SIZE):
                await call.client.write(chunk)
        await call.client.end()


def _batch(call: Call) -> list[dict[str, object]]:
    """Every object is to be sent to, or fetched from, the gateway itself."""
    folder = (call.origin or GATEWAY) + call.path.removesuffix("batch")
    try:
        request = json.loads(call.body())
        return [
            {
                **each,
                "authenticated": True,
                "actions": {
                    request["operation"]: {"href": f"{folder}{each['oid']}?size={each['size']}"}
                },
            }
            for each in request["objects"]
        ]
    except (ValueError, LookupError, TypeError, RecursionError):
        raise HttpRefusal(400, "That is not an LFS batch request") from None
