"""Two servers that run no sandboxes, and two machines that do, each in a network namespace."""

import re
from contextlib import ExitStack

from tests.support.github import GitHub
from tests.support.model import Model
from tests.support.network import Network
from tests.support.server import Server
from tests.support.services import SERVICE_TOKENS
from tests.support.stack import Stack, free_port
from tests.support.waiting import until

MACHINES = "/admin/fleet_sessions/machine/"


class Machine(Server):
    def __init__(self, folder, namespace, **settings):
        super().__init__(folder, CRABFLEET_MACHINE_NAME=folder.name, **settings)
        self.name, self.namespace = folder.name, namespace

    def start(self):
        join = [self.program, "join", "--address", self.namespace.address]
        self.launch([*self.namespace.enter, *join], "has joined")
        return self


class Fleet(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder

    def __enter__(self):
        with ExitStack() as parts:
            network = parts.enter_context(Network())
            self.stack = parts.enter_context(Stack(network.hub))
            self.model = parts.enter_context(Model(network.hub))
            self.github = parts.enter_context(GitHub(self.folder / "github", network.hub))
            self.settings = self.stack.new_deployment() | self.model.settings | self.github.settings
            self.settings |= SERVICE_TOKENS | {
                "CRABBOX_TOKEN_ENCRYPTION_KEY": "the fleet's key",
                "CRABFLEET_DEV_LOGIN_ENABLED": "true",
                "CRABFLEET_POLL_SECONDS": "1",
            }
            self.servers = [
                parts.enter_context(self._server(name, network.hub)) for name in ("east", "west")
            ]
            self.machines = {
                name: parts.enter_context(
                    Machine(self.folder / name, network.new_namespace(), **self.settings)
                )
                for name in ("one", "two")
            }
            until(lambda: "Starting" not in str(self.listing()), "the machines to be heard")
            self.push(parts.pop_all())
        return self

    def _server(self, name, host):
        own = {"NAME": name, "ADDRESS": f"{host}:{free_port(host)}", "SANDBOXES": "off"}
        own = {f"CRABFLEET_MACHINE_{key}": value for key, value in own.items()}
        return Server(self.folder / name, **self.settings, **own)

    def machine_of(self, session):
        return self.machines[self.servers[0].session(session)["machine"]]

    def listing(self):
        """Admin's row for each machine, as text."""
        rows = re.findall(r"<tr>.*?</tr>", self.servers[0].api.get(MACHINES).text, re.DOTALL)
        cells = [re.sub(r"<[^>]+>", " ", row).split() for row in rows if "_selected_action" in row]
        return {words[0]: " ".join(words[1:]) for words in cells}

    def administer(self, action, machine):
        server = self.servers[0]
        [(pk,)] = server.in_database(
            f"SELECT id FROM fleet_sessions_machine WHERE name = '{machine.name}'"
        )
        assert server.submit(MACHINES, action=action, _selected_action=str(pk)).status_code == 302

    def logs(self):
        everyone = [*self.servers, *self.machines.values()]
        return "".join(f"\n=== {each.folder.name}{each.logs()}" for each in everyone)
