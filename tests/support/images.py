"""Container images made of this machine's programs, and a stand-in registry that serves them."""

import base64
import hashlib
import io
import json
import os
import platform
import re
import shutil
import subprocess
import tarfile
import threading
from functools import cache
from pathlib import Path

from tests.support.http import QuietHandler, StandIn

PATH = "/usr/local/bin:/usr/bin:/bin"
ENVIRONMENT = ["PATH=/opt/kit/bin:/usr/bin", "KIT=two words=yes", "HOME=/root"]
BASICS = "bash sh env cat cp find grep head id ln ls mkdir chmod mv nohup"
BASICS += " rm setsid sleep tail touch tr tty uname"
ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
MANIFEST = "application/vnd.oci.image.manifest.v1+json"
LOGIN = base64.b64encode(b"crab:registry-password").decode()


def layer(files=None, *, programs="", trees=(), links=None, owner=0):
    """Programs go in /usr/bin, with the libraries that they need."""
    found = {f"usr/bin/{name}": shutil.which(name, path=PATH) for name in programs.split()}
    modules = [path for tree in trees for path in Path(tree).glob("lib-dynload/*.so")]
    needs = subprocess.run(["ldd", *found.values(), *modules], capture_output=True, text=True)
    found |= {path[1:]: path for path in re.findall(r"\s(/\S+) \(0x", needs.stdout)}
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as archive:
        for name, path in found.items():
            archive.add(Path(path).resolve(), name)
        for tree in trees:
            archive.add(tree, filter=lambda entry: None if "/config-3" in entry.name else entry)
        for name, target in (links or {}).items():
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname = tarfile.SYMTYPE, str(target)
            archive.addfile(entry)
        for name, text in (files or {}).items():
            add_file(archive, name, text.encode(), owner)
    return content.getvalue()


def add_file(archive, name, content, owner=0):
    entry = tarfile.TarInfo(name)
    entry.size, entry.mode, entry.uid = len(content), 0o755, owner
    archive.addfile(entry, io.BytesIO(content))


@cache
def without_git():
    files = {"etc/os-release": 'PRETTY_NAME="Kit Linux"\n', "etc/withdrawn": ""}
    links = {"bin": "usr/bin", "var/tmp": "/tmp"}
    return [layer(files, programs=BASICS, links=links, owner=42)]


@cache
def small():
    """It has no Python."""
    files = {"opt/kit/bin/kit": '#!/bin/sh\necho "kit $KIT"\n', "etc/.wh.withdrawn": ""}
    return [*without_git(), layer(files, programs="git")]


@cache
def with_python_and_node():
    python, npm = Path("/usr/bin/python3").resolve(), Path(shutil.which("npm", path=PATH)).resolve()
    trees = {f"/usr/lib/{python.name}", "/usr/share/python-wheels", str(npm.parents[1])}
    trees |= set(filter(os.path.exists, ["/usr/share/nodejs"]))  # Debian's Node keeps parts there.
    links = {"usr/bin/python3": python.name, "usr/bin/npm": npm}
    return [*small(), layer(programs=f"{python.name} node", trees=trees, links=links)]


def digest(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def configuration(layers, environment=ENVIRONMENT):
    rootfs = {"type": "layers", "diff_ids": [digest(each) for each in layers]}
    # Crabfleet ignores the last three.
    config = {"Env": environment, "User": "42", "Entrypoint": ["/absent"], "WorkingDir": "/absent"}
    facts = {"architecture": ARCHITECTURE, "os": "linux", "rootfs": rootfs, "config": config}
    return json.dumps(facts).encode()


def save(path, layers, environment=ENVIRONMENT):
    """As `docker save` would."""
    parts = {f"{number}.tar": each for number, each in enumerate(layers)}
    manifest = [{"Config": "config.json", "RepoTags": ["kit:1"], "Layers": list(parts)}]
    parts["config.json"] = configuration(layers, environment)
    parts["manifest.json"] = json.dumps(manifest).encode()
    with tarfile.open(path, "w") as archive:
        for name, content in parts.items():
            add_file(archive, name, content)
    path.chmod(0o600)
    return str(path)


class ImageRegistry(StandIn):
    """Images under private/ need a login. Blobs wait while `flowing` is clear."""

    def __init__(self):
        super().__init__(Handler)
        self.address = self.url.removeprefix("http://")
        self.manifests, self.blobs, self.requests = {}, {}, []
        self.flowing = threading.Event()
        self.flowing.set()

    def publish(self, name, layers, environment=ENVIRONMENT):
        def stored(kind, content):
            self.blobs[key := digest(content)] = content
            media_type = f"application/vnd.oci.image.{kind}"
            return {"mediaType": media_type, "digest": key, "size": len(content)}

        manifest = {
            "schemaVersion": 2,
            "mediaType": MANIFEST,
            "config": stored("config.v1+json", configuration(layers, environment)),
            "layers": [stored("layer.v1.tar", each) for each in layers],
        }
        self.manifests[f"/v2/{name}/manifests/latest"] = json.dumps(manifest).encode()
        return f"{self.address}/{name}"

    def pulls(self, name):
        return self.requests.count(f"/v2/{name}/manifests/latest")


class Handler(QuietHandler):
    def do_GET(self):
        registry, last = self.server, self.path.rpartition("/")[2]
        registry.requests.append(self.path)
        is_guarded = self.path == "/v2/" or self.path.startswith("/v2/private/")
        if is_guarded and self.headers["Authorization"] != f"Basic {LOGIN}":
            self.refuse(401, "UNAUTHORIZED", "authentication required")
        elif self.path in registry.manifests:
            self.answer(200, MANIFEST, registry.manifests[self.path])
        elif last in registry.blobs:
            registry.flowing.wait(120)
            self.answer(200, "application/octet-stream", registry.blobs[last])
        else:
            self.refuse(404, "MANIFEST_UNKNOWN", "manifest unknown")

    def refuse(self, status, code, message):
        body = json.dumps({"errors": [{"code": code, "message": message}]}).encode()
        self.answer(status, "application/json", body, **{"WWW-Authenticate": 'Basic realm="kit"'})
