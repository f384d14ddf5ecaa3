"""Other people's servers that tests run for real: nginx, and `emulate` standing in for GitHub."""

import json
import re
import shutil
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.support.environment import clean_environment
from tests.support.waiting import until

PROJECT = Path(__file__).parents[2]
CLIENT = {"GITHUB_CLIENT_ID": "test-client", "GITHUB_CLIENT_SECRET": "test-secret"}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def serving(command, port, folder):
    def is_listening():
        assert process.poll() is None, log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    log = folder / f"{port}.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=clean_environment(HOME=str(folder)),
            stdout=output,
            stderr=output,
        )
    try:
        until(is_listening, command[0])
        yield
    finally:
        process.terminate()
        process.wait()


@contextmanager
def emulated_github(folder, callback, users, members):
    """Gives the settings that point Crabfleet at it. The first member runs the org, `acme`."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    roles = [
        {"login": login, "role": "member" if index else "admin"}
        for index, login in enumerate(members)
    ]
    app = {
        "client_id": "test-client",
        "client_secret": "test-secret",
        "name": "Crabfleet",
        "redirect_uris": [callback],
    }
    seed = {
        "tokens": {"org-admin": {"login": members[0], "scopes": ["repo", "user", "admin:org"]}},
        "github": {
            "users": users,
            "orgs": [{"login": "acme", "members": roles}],
            "oauth_apps": [app],
        },
    }
    (folder / "seed.json").write_text(json.dumps(seed))
    program = [
        PROJECT / ".tools/node/bin/node",
        PROJECT / ".tools/emulate/node_modules/emulate/dist/index.js",
    ]
    options = ["--service", "github", "--port", str(port), "--base-url", url, "--seed", "seed.json"]
    with serving([*program, *options], port, folder):
        yield {**CLIENT, "GITHUB_SERVER_URL": url, "GITHUB_API_URL": url}


@contextmanager
def documented_nginx(folder, port, backend_port, idle_limit):
    """nginx with the example in the docs, changed only in its addresses, files and idle limit."""
    site = re.findall(
        r"```nginx\n(.*?)```", (PROJECT / "docs/reverse-proxy.md").read_text(), re.DOTALL
    )[0]
    files = ["-keyout", "certificate.pem", "-out", "certificate.pem"]
    self_signed = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=localhost"]
    subprocess.run(["openssl", *self_signed, *files], cwd=folder, capture_output=True, check=True)
    for pattern, replacement in {
        r"listen 443": f"listen 127.0.0.1:{port}",
        r"listen 80": f"listen 127.0.0.1:{free_port()}",
        r"/etc/letsencrypt/[^;]+": "certificate.pem",
        r"127.0.0.1:8400": f"127.0.0.1:{backend_port}",
        r"proxy_read_timeout \w+": f"proxy_read_timeout {idle_limit}s",
    }.items():
        site, count = re.subn(pattern, replacement, site)
        assert count, pattern
    scratch = "".join(
        f"{kind}_temp_path .;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    main = "daemon off; master_process off; pid nginx.pid; events {}"
    (folder / "nginx.conf").write_text(f"{main} http {{ access_log off; {scratch}\n{site} }}")
    nginx = shutil.which("nginx") or "/usr/sbin/nginx"
    with serving([nginx, "-p", folder, "-c", "nginx.conf", "-e", "stderr"], port, folder):
        yield
