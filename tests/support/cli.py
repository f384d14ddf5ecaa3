"""The `crabfleet` command and OpenSSH's `ssh`, run as a person would: piped, or in a terminal."""

import fcntl
import json
import os
import struct
import subprocess
import termios
import threading
from contextlib import suppress

from tests.support.environment import clean_environment
from tests.support.server import CRABFLEET
from tests.support.waiting import until


class Program:
    def __init__(self, command, home, **environment):
        home.mkdir(parents=True, exist_ok=True)
        self.command, self.home, self.folder = command, home, home
        self.environment = clean_environment(HOME=str(home), TERM="xterm-256color", **environment)

    def line(self, words):
        return [*map(str, self.command), *map(str, words)]

    def run(self, *words, stdin=b""):
        done = subprocess.run(
            self.line(words),
            env=self.environment,
            cwd=self.folder,
            input=stdin,
            capture_output=True,
            timeout=120,
        )
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def __call__(self, *words, stdin=b""):
        done = self.run(*words, stdin=stdin)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def facts(self, *words, **options):
        lines = self(*words, **options).splitlines()
        return dict(line.split(": ", 1) for line in lines if ": " in line)

    def json(self, *words):
        return json.loads(self("--json", *words))

    def refusal(self, *words, **options):
        done = self.run(*words, **options)
        return done.returncode, done.stderr

    def in_terminal(self, *words):
        return Screen(self.line(words), self.environment, self.folder)


def crabfleet(home, **environment):
    return Program([CRABFLEET], home, **environment)


class Screen:
    """A program on a PTY of its own, 100 by 30."""

    def __init__(self, command, environment, folder):
        self.master, self.slave = os.openpty()
        self.resize(100, 30)
        self.first_settings = self.settings
        self.shown, self._seen = b"", 0
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *command],
            env=environment,
            cwd=folder,
            stdin=self.slave,
            stdout=self.slave,
            stderr=self.slave,
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.wait()
        os.close(self.master)

    def _read(self):
        with suppress(OSError):
            while data := os.read(self.master, 65536):
                self.shown += data

    @property
    def settings(self):
        return termios.tcgetattr(self.master)

    def resize(self, cols, rows):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("HHHH", rows, cols, 0, 0))

    def type(self, keys):
        data = keys.encode()
        while data:
            data = data[os.write(self.master, data) :]

    def expect(self, text):
        """Each looks only at what follows the last."""
        found = until(
            lambda: self.shown.find(text.encode(), self._seen) + 1,
            lambda: f"{text!r} in {self.shown[-1500:]}",
        )
        self._seen = found - 1 + len(text.encode())

    def wait(self):
        status = self.process.wait(60)
        if self.slave is not None:
            os.close(self.slave)
            self.slave = None
        self._reader.join(10)
        assert b"Traceback" not in self.shown, self.shown.decode(errors="replace")
        return status
