"""Real PostgreSQL and Redis, and moto for S3.

`python -m tests.support.stack COMMAND…` runs the tests that COMMAND starts on them.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
import psycopg
import redis

from tests.support.environment import clean_environment
from tests.support.waiting import until

VARIABLE = "TEST_STACK"
REDIS_DATABASES = 4096
# PostgreSQL will not run as root.
UNPRIVILEGED = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}


def chosen_stack():
    """The addresses of the stack that this whole run is on, if it is on one."""
    return json.loads(os.environ.get(VARIABLE, "null"))


def new_deployment(addresses):
    """Settings for an empty database, Redis database and bucket."""
    name = f"fleet{uuid.uuid4().hex[:12]}"
    with psycopg.connect(f"{addresses['postgresql']}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    with redis.from_url(addresses["redis"]) as counter:
        number = counter.incr("deployments")
    httpx.put(f"{addresses['s3']}/{name}", trust_env=False, timeout=60).raise_for_status()
    return {
        "DATABASE_URL": f"{addresses['postgresql']}/{name}",
        "REDIS_URL": f"{addresses['redis']}/{number}",
        "CRABFLEET_STORAGE_URL": f"s3://{name}/archives",
        "AWS_ENDPOINT_URL": addresses["s3"],
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_DEFAULT_REGION": "us-east-1",
    }


def files_in_bucket(settings, folder):
    import boto3

    _, _, bucket, prefix = settings["CRABFLEET_STORAGE_URL"].split("/")
    s3 = boto3.resource(
        "s3",
        endpoint_url=settings["AWS_ENDPOINT_URL"],
        aws_access_key_id="dummy",
        aws_secret_access_key="dummy",
    )
    found = s3.Bucket(bucket).objects.filter(Prefix=(prefix := f"{prefix}/{folder}/"))
    return {each.key.removeprefix(prefix): each.get()["Body"].read() for each in found}


def free_port(host="127.0.0.1"):
    with socket.create_server((host, 0)) as probe:
        return probe.getsockname()[1]


def postgresql_program(name):
    debians = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    return debians[-1] if debians else name


class Stack:
    def __init__(self, host="127.0.0.1"):
        self.host = host
        self.ports = {name: free_port(host) for name in ("postgresql", "redis", "s3")}
        self.addresses = {
            "postgresql": f"postgres://crab@{host}:{self.ports['postgresql']}",
            "redis": f"redis://{host}:{self.ports['redis']}",
            "s3": f"http://{host}:{self.ports['s3']}",
        }
        self.processes = {}

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="crabfleet-stack-"))
        self.storage_outage = self.folder / "outage"
        if UNPRIVILEGED:
            os.chown(self.folder, UNPRIVILEGED["user"], UNPRIVILEGED["group"])
        options = ["--username=crab", "--auth=trust", "--locale=C.UTF-8", "--no-sync"]
        initdb = [postgresql_program("initdb"), *options, "postgresql"]
        subprocess.run(initdb, cwd=self.folder, check=True, capture_output=True, **UNPRIVILEGED)
        (self.folder / "postgresql/pg_hba.conf").write_text("host all all samenet trust\n")
        try:
            for name in self.ports:
                self.start(name)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        for name in list(self.processes):
            self.kill(name)
        shutil.rmtree(self.folder)

    def new_deployment(self):
        return new_deployment(self.addresses)

    def start(self, name):
        host, port, log = self.host, str(self.ports[name]), self.folder / f"{name}.log"
        command = {
            "postgresql": [
                *(postgresql_program("postgres"), "-D", self.folder / "postgresql"),
                *("-h", host, "-p", port, "-k", "", "-N", "400", "-F"),
            ],
            "redis": [
                *("redis-server", "--bind", host, "--port", port, "--protected-mode", "no"),
                *("--save", "", "--databases", str(REDIS_DATABASES), "--dir", self.folder),
            ],
            "s3": [sys.executable, "-m", "tests.support.s3", host, port, self.storage_outage],
        }[name]
        where = {"cwd": "/", **UNPRIVILEGED} if name == "postgresql" else {}
        with log.open("a") as output:
            self.processes[name] = psutil.Popen(
                command, env=clean_environment(), stdout=output, stderr=output, **where
            )
        until(lambda: self._answers(name), log.read_text)

    def kill(self, name):
        """With no chance to tidy up."""
        process = self.processes.pop(name)
        process.suspend()
        family = [process, *process.children(recursive=True)]
        for each in family:
            with suppress(psutil.NoSuchProcess):
                each.kill()
        process.wait()
        psutil.wait_procs(family[1:], timeout=2)

    def _answers(self, name):
        with suppress(OSError, psycopg.OperationalError):
            if name == "postgresql":
                psycopg.connect(f"{self.addresses[name]}/postgres").close()
            else:
                socket.create_connection((self.host, self.ports[name])).close()
            return True
        return False


if __name__ == "__main__":
    with Stack() as stack:
        environment = os.environ | {VARIABLE: json.dumps(stack.addresses)}
        sys.exit(subprocess.run(sys.argv[1:], env=environment).returncode)
