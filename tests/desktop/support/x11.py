import os
import subprocess
from contextlib import ExitStack, contextmanager

from mss import MSS

from relays.connect.screens.common import capture
from relays.rfb.host_messages import Rect
from tests.support.environment import clean_environment
from tests.support.waiting import until

TYPE_INTO = 'while read -r line; do echo "$line" >> "$1"; done'


@contextmanager
def running(command, **options):
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL} | options
    with subprocess.Popen([str(word) for word in command], **options) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(5)
            except subprocess.TimeoutExpired:  # x11vnc can hang in its signal handler.
                process.kill()


class Xvfb(ExitStack):
    """A display of our own, and the programs on it. With `vnc_socket` it is TigerVNC's."""

    def __init__(self, width, height, vnc_socket=None):
        super().__init__()
        self.area = Rect(0, 0, width, height)
        reader, writer = os.pipe()
        command = ["Xvfb", "-screen", "0", f"{width}x{height}x24"]
        if vnc_socket:
            command = ["Xtigervnc", "-geometry", f"{width}x{height}", "-SecurityTypes", "None"]
            command += ["-rfbport", "-1", "-rfbunixpath", vnc_socket]
        command += ["-displayfd", writer, "-nolisten", "tcp", "-noreset"]
        self.server = self.enter_context(running(command, pass_fds=[writer]))
        os.close(writer)
        with os.fdopen(reader) as number:
            self.name = f":{number.readline().strip()}"
        self.environment = clean_environment(DISPLAY=self.name, LANG="C.UTF-8")

    def start(self, *command, **environment):
        return self.enter_context(running(command, env=self.environment | environment))

    def run(self, *command, **options):
        return subprocess.run(command, env=self.environment, timeout=30, **options)

    def picture(self):
        with MSS(display=self.name) as camera:
            return capture(camera, self.area) & 0xFFFFFF

    def xterm(self, script, *arguments, wait=True):
        """One that fills the screen, so that it is under the pointer and gets the keys."""
        look = ["-geometry", "400x100+0+0", "-bg", "#102030", "-fg", "white", "-b", "0", "-bw", "0"]
        self.start("xterm", *look, "-e", "sh", "-c", script, "sh", *arguments)
        if wait:
            until(lambda: (self.picture() == 0x102030).any(), "the xterm")
