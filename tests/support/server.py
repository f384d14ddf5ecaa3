"""A real `crabfleet up`, with its web, worker, beat and host, driven through the front door."""

import copy
import gzip
import re
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import httpx
import psutil
import psycopg

from tests.support.environment import clean_environment
from tests.support.stack import chosen_stack, files_in_bucket, new_deployment
from tests.support.terminal import EVENT, Terminal
from tests.support.waiting import until

CRABFLEET = Path(sys.executable).with_name("crabfleet")
AGENTS = Path(__file__).parents[2] / ".tools/agents/agents"
MARKS = {"web": "crabfleet.webserver", "worker": "worker", "beat": "beat", "host": "sessions.host"}


def paths(card):
    return [file["path"] for file in card["changes"]["files"]]


class Server:
    def __init__(self, folder, *, program=CRABFLEET, user=None, port=0, **environment):
        self.folder = Path(folder)
        self.data = self.folder / "data"
        self.home = self.folder / "home"
        self.home.mkdir(parents=True, exist_ok=True)
        self.program = program
        self.as_user = {"user": user, "group": user, "extra_groups": []} if user else {}
        self.environment = clean_environment(HOME=str(self.home), CRABFLEET_SSH_ADDR="off")
        if (stack := chosen_stack()) and "DATABASE_URL" not in environment:
            self.environment |= new_deployment(stack)
        self.environment |= environment
        self.port = port
        self.process = None
        self.api = None

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *exception):
        self.command("down")
        self.process.wait(30)

    def launch(self, command, sign_of_life):
        self.output_path = self.folder / "up.out"
        with self.output_path.open("w") as output:
            self.process = subprocess.Popen(
                [*command, "--data-dir", self.data],
                env=self.environment,
                cwd=self.home,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                **self.as_user,
            )
        until(
            lambda: sign_of_life in self.output or self.process.poll() is not None, self.logs, 150
        )
        assert self.process.poll() is None, self.logs()

    def start(self):
        self.launch([self.program, "up", "--port", str(self.port)], "#token=")
        self.link = self.output.partition("Sign in: ")[2].split()[0]
        self.url, _, self.token = self.link.partition("/login#token=")
        self.port = self.port or int(self.url.rpartition(":")[2])
        if self.api is None:
            self.sign_in("/api/login/token", token=self.token)
        return self

    def use_installed_agents(self):
        self.data.mkdir(exist_ok=True)
        (self.data / "agents").symlink_to(AGENTS)
        return self

    def sign_in(self, path, **credentials):
        self.api = httpx.Client(
            base_url=f"http://127.0.0.1:{self.port}", timeout=60, trust_env=False
        )
        cookie = self.api.post(path, json=credentials).cookies["crabbox_session"]
        self.api.headers["Cookie"] = f"crabbox_session={cookie}"

    def as_person(self, login, role="maintainer", name=None):
        """The same server, driven by someone else. It needs development login."""
        other = copy.copy(self)
        other.sign_in("/api/login/dev", id=login, role=role, name=name)
        return other

    @property
    def output(self):
        return self.output_path.read_text()

    def logs(self):
        keepers, tails = self.data.glob("sessions/*/keeper.log"), ""
        for path in [self.output_path, *self.data.glob("logs/*"), *keepers]:
            with suppress(FileNotFoundError):  # A session's folder goes just after its end.
                tails += f"\n--- {path.name}\n{path.read_text()[-4000:]}"
        return tails

    def files_holding(self, *secrets):
        """In the data directory: the database, logs, workspaces and unpacked recordings."""
        found = []
        for path in self.data.rglob("*"):
            with suppress(OSError):
                content = b"" if path.is_symlink() or not path.is_file() else path.read_bytes()
                content = gzip.decompress(content) if path.suffix == ".gz" else content
                found += [path for secret in secrets if secret.encode() in content]
        return found

    def in_database(self, statement):
        if url := self.environment.get("DATABASE_URL"):
            database = psycopg.connect(url)
        else:
            database = sqlite3.connect(self.data / "crabfleet.sqlite3", timeout=30)
        with closing(database), database:
            cursor = database.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def stored(self, folder):
        """The files in this folder of storage, by their names within it."""
        if "AWS_ENDPOINT_URL" in self.environment:
            return files_in_bucket(self.environment, folder)
        root = self.data / "archives" / folder
        files = [path for path in root.rglob("*") if path.is_file()]
        return {str(path.relative_to(root)): path.read_bytes() for path in files}

    def interrupt(self):
        self.process.send_signal(signal.SIGINT)
        assert self.process.wait(30) == 0

    def command(self, *arguments):
        return subprocess.run(
            [self.program, *arguments, "--data-dir", self.data],
            env=self.environment,
            cwd=self.home,
            capture_output=True,
            text=True,
            timeout=120,
            **self.as_user,
        )

    def child(self, name):
        def find():
            for child in psutil.Process(self.process.pid).children():
                if child.status() != psutil.STATUS_ZOMBIE and MARKS[name] in child.cmdline():
                    return child
            return None

        return until(find, f"the {name} process")

    def keepers(self, session=None):
        """Keepers on this data directory. They outlive their parents, so all processes are seen."""
        wanted = {"sessions.host.keeper", str(self.data), *([session] if session else [])}
        everyone = psutil.process_iter(["cmdline"])
        return [each for each in everyone if wanted <= set(each.info["cmdline"] or [])]

    def agents(self, session):
        """The Codex processes in a session's sandbox."""
        inside = [each for keeper in self.keepers(session) for each in keeper.children(True)]
        return [each for each in inside if each.name() == "codex"]

    def call(self, method, path, /, **body):
        response = self.api.request(method, path, json=body if method != "GET" else None)
        assert response.is_success, f"{response.status_code} {response.text}"
        return response.json()

    def submit(self, path, files=None, **fields):
        """Post a page's form, as a browser would."""
        token = "t" * 32
        cookies = {"Cookie": f"{self.api.headers['Cookie']}; crabbox_csrf={token}"}
        fields["csrfmiddlewaretoken"] = token
        return self.api.post(path, data=fields, files=files, headers=cookies)

    def change_repo(self, name, **fields):
        form = {"default_branch": "", "enabled": "on", **fields}
        response = self.submit(f"/admin/admin_policy/repo/{self.repo_id(name)}/change/", **form)
        assert response.status_code == 302, response.text

    def repo_id(self, name):
        listing = self.api.get("/admin/admin_policy/repo/", params={"q": name}).text
        return re.search(r"/repo/(\d+)/change/", listing)[1]

    def transcript(self, key):
        return self.api.get(f"/api/interactive-sessions/{key}/transcript").text

    def message(self, key, text, **fields):
        return self.api.post(
            f"/api/interactive-sessions/{key}/message", json={"message": text, **fields}
        )

    def enable(self, path, **fields):
        self.call("POST", "/api/admin/repos", repo=str(path), **fields)
        return f"local/{Path(path).name}"

    def card(self, key):
        return self.call("GET", f"/api/cards/{key}")["card"]

    def act(self, key, action, **fields):
        return self.call("POST", f"/api/cards/{key}/actions", action=action, **fields)["card"]

    def start_card(self, repo, prompt, **fields):
        key = self.call("POST", "/api/cards", repo=repo, prompt=prompt, **fields)["card"]["id"]
        self.act(key, "start")
        return key

    def running(self, key):
        until(lambda: self.card(key)["run"]["status"] == "running", lambda: self.describe(key))
        return self.card(key)

    def settled(self, key):
        """The card once its run has ended and its work has been saved."""

        def check():
            card = self.card(key)
            run = card["run"]
            ended = run["endedAt"] and (
                not run["sessionId"] or self.session(run["sessionId"])["stoppedAt"]
            )
            return ended and self.card(key)

        return until(check, lambda: self.describe(key))

    def in_lane(self, key, lane, reason=""):
        """The card once no agent is at work, and its delivery has put it here for this reason."""

        def check():
            card = self.card(key)
            why = (card["delivery"] or {}).get("reason", "")
            return card["lane"] == lane and card["run"]["endedAt"] and reason in why and card

        return until(check, lambda: self.describe(key))

    def describe(self, key):
        return f"{self.card(key)}{self.logs()}"

    def session(self, key):
        return self.call("GET", f"/api/interactive-sessions/{key}")["session"]

    def open_session(self, repo, **fields):
        return self.call("POST", "/api/interactive-sessions", repo=repo, **fields)["session"]["id"]

    def act_on_session(self, key, action):
        return self.call("POST", f"/api/interactive-sessions/{key}/actions", action=action)[
            "session"
        ]

    def ended(self, key):
        until(lambda: self.session(key)["stoppedAt"], lambda: f"{self.session(key)}{self.logs()}")
        return self.session(key)

    def stop_everything(self):
        for card in self.call("GET", "/api/state")["cards"]:
            if card["lane"] == "Running" or (card["run"] and not card["run"]["endedAt"]):
                self.act(card["id"], "stop")
        for session in self.call("GET", "/api/fleet")["fleet"]["sessions"]:
            if not session["stoppedAt"]:
                self.act_on_session(session["id"], "stop")
                self.ended(session["id"])

    def terminal(self, session="", **options):
        url = f"ws://127.0.0.1:{self.port}/api/terminal/ws"
        return Terminal(
            url, session, additional_headers={"Cookie": self.api.headers["Cookie"]}, **options
        )

    def shell(self, repo, **fields):
        """A terminal on a new shell session, at its prompt."""
        terminal = self.terminal(self.open_session(repo, command="bash", **fields))
        reply = terminal.subscribe()
        assert reply == (EVENT, {"type": "subscribed", "canInput": True}), f"{reply}{self.logs()}"
        terminal.expect("/workspace")  # A set-up command is shown with a "$" too.
        terminal.expect("$")
        terminal.run("unalias -a")  # So that `ls` and `grep` print no colours.
        while not terminal.receipts:  # It may follow the command's output.
            terminal.receive()
        return terminal
