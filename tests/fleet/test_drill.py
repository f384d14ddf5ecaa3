"""The fault drill. DRILL_CARDS and DRILL_SEED make it longer, or different."""

import subprocess
from contextlib import contextmanager

import pytest

from tests.fleet.drill import Drill, full_disk, killed, mount, small_disk
from tests.support.fleet import Fleet
from tests.support.model import Model
from tests.support.server import Server
from tests.support.waiting import until

pytestmark = [pytest.mark.fleet, pytest.mark.timeout(3600)]


def enabled(github, server, source):
    hub = github.publish(f"acme/{source.name}", source)
    hub.ci = lambda sha: hub.set_check(sha, "tests", "success")
    server.call("POST", "/api/admin/repos", repo=hub.name)
    return hub


def killing(name, servers):
    return lambda random: killed(random.choice(servers), name)


def test_on_one_machine(tmp_path, github, source):
    @contextmanager
    def storage_fails(random):
        archives = server.data / "archives"
        archives.mkdir(exist_ok=True)
        mount("--bind", "-o", "ro", archives, archives)
        yield
        subprocess.run(["umount", "--lazy", archives], check=True)

    with (
        small_disk(tmp_path / "data"),
        Model() as model,
        Server(tmp_path, CRABFLEET_POLL_SECONDS="1", **model.settings, **github.settings) as server,
    ):
        faults = {name: killing(name, [server]) for name in ("web", "worker", "beat", "host")}
        faults |= {"storage": storage_fails, "disk": lambda random: full_disk(server)}
        drill = Drill([server], [server], enabled(github, server, source), model, faults)

        drill.run()

        drill.check()
        assert server.files_holding("database is locked") == []


def test_on_a_fleet(tmp_path, source):
    def stopping(name):
        @contextmanager
        def stopped(random):
            fleet.stack.kill(name)
            yield
            fleet.stack.start(name)

        return stopped

    @contextmanager
    def storage_fails(random):
        fleet.stack.storage_outage.touch()
        yield
        fleet.stack.storage_outage.unlink()

    @contextmanager
    def cut_off(random):
        machine = random.choice(machines)
        machine.namespace.cut_off()
        until(lambda: "Unreachable" in fleet.listing().get(machine.name, ""), "the loss to show")
        if random.random() < 0.5:
            fleet.administer("evacuate", machine)
        yield
        machine.namespace.reconnect()

    with small_disk(tmp_path / "one/data"), Fleet(tmp_path) as fleet:
        servers, machines = fleet.servers, list(fleet.machines.values())
        faults = {
            "server's web": killing("web", servers),
            "server's worker": killing("worker", servers),
            "beat": killing("beat", servers),
            **{name: killing(name, machines) for name in ("web", "worker", "host")},
            **{name: stopping(name) for name in ("redis", "postgresql")},
            "storage": storage_fails,
            "network": cut_off,
            "disk": lambda random: full_disk(fleet.machines["one"]),
        }
        hub = enabled(fleet.github, servers[0], source)
        drill = Drill(servers, machines, hub, fleet.model, faults)

        drill.run()

        drill.check()
