"""A sandbox's desktop: TigerVNC's X server, with Openbox on it."""

import os
import select
import shutil
import signal
import socket
from contextlib import suppress
from pathlib import Path

SWITCH = "CRABFLEET_DESKTOP"
DISPLAY = ":1"
FOLDER = Path("/tmp/.crabfleet-desktop")
SOCKET = FOLDER / "vnc"
STARTING_SECONDS = 10
SYSTEM_PROGRAMS = "/usr/local/bin:/usr/bin:/bin"
SERVER_OPTIONS = (
    f"{DISPLAY} -geometry 1280x800 -depth 24 -nolisten tcp -noreset -rfbport -1 "
    f"-rfbunixpath {SOCKET} -SecurityTypes None -AlwaysShared -MaxCutText 1048576"
)
TERMINAL = (
    "env -C /workspace xterm -name Terminal -fa Monospace -fs 10 -bg gray10 -fg gray90 "
    "-xrm XTerm*selectToClipboard:true"
)

RAISE = '<action name="Focus"/><action name="Raise"/>'
MOUSE = {
    "Root": [("Right", "Press", '<action name="ShowMenu"><menu>root-menu</menu></action>')],
    "Client": [(button, "Press", RAISE) for button in ("Left", "Middle", "Right")],
    "Titlebar": [
        ("Left", "Press", RAISE),
        ("Left", "Drag", '<action name="Move"/>'),
        ("Left", "DoubleClick", '<action name="ToggleMaximize"/>'),
    ],
    "Top Left Right Bottom TLCorner TRCorner BLCorner BRCorner": [
        ("Left", "Drag", '<action name="Resize"/>')
    ],
    "Maximize": [("Left", "Click", '<action name="ToggleMaximize"/>')],
    "Close": [("Left", "Click", '<action name="Close"/>')],
}
# With no task bar, a minimised window could not be had back, so there is no button for that.
# Openbox leaves windows where they are when a viewer shrinks the screen. So they open from the top
# left, and ours are as wide as the screen, which it does keep up.
SETTINGS = """<openbox_config xmlns="http://openbox.org/3.4/rc">
<theme><titleLayout>LMC</titleLayout></theme><desktops><number>1</number></desktops>
<placement><center>no</center></placement><applications>
<application name="Terminal"><maximized>horizontal</maximized></application></applications>
<menu><file>menu.xml</file></menu><mouse>{}</mouse></openbox_config>"""
MENU = """<openbox_menu xmlns="http://openbox.org/3.4/menu"><menu id="root-menu" label="Desktop">
<item label="Terminal"><action name="Execute"><command>{}</command></action></item>
<menu id="client-list-combined-menu"/></menu></openbox_menu>"""


def find_server() -> str | None:
    return find("Xtigervnc") or find("Xvnc")


def find(program: str) -> str | None:
    """Only where a sandbox sees it too."""
    return shutil.which(program, path=SYSTEM_PROGRAMS)


def connect(environment: dict[str, str]) -> socket.socket:
    """A connection to the VNC server, which is started first if it is not running."""
    if not environment.get(SWITCH):
        raise OSError(0, "this sandbox has no desktop")
    with suppress(FileNotFoundError, ConnectionRefusedError):
        return _dial()
    _start(environment)
    return _dial()


def _dial() -> socket.socket:
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
    try:
        connection.connect(str(SOCKET))
    except OSError:
        connection.close()
        raise
    return connection


def _start(environment: dict[str, str]) -> None:
    server, openbox = find_server(), find("openbox")
    if not server or not openbox:
        raise OSError(0, "Xvnc or Openbox is not installed")
    _write_settings()
    Path("/tmp/.X11-unix").mkdir(exist_ok=True)  # The server makes it only as root.
    ready, announce = os.pipe()
    with os.fdopen(ready, "rb", 0) as pipe:
        with os.fdopen(announce, "wb", 0):
            name = ["-desktop", environment["CRABFLEET_SESSION_ID"], "-displayfd", "1"]
            _spawn([server, *SERVER_OPTIONS.split(), *name], environment, output=announce)
        # The server writes its number and a line end apart, and stops if either write fails.
        while select.select([pipe], [], [], STARTING_SECONDS)[0] and pipe.read(1).isdigit():
            pass
    first_window = ["--startup", TERMINAL] if find("xterm") else []
    _spawn([openbox, *first_window], environment | {"XDG_CONFIG_DIRS": str(FOLDER)})


def _write_settings() -> None:
    contexts = "".join(
        f'<context name="{name}"><mousebind button="{button}" action="{how}">{what}</mousebind>'
        "</context>"
        for name, bindings in MOUSE.items()
        for button, how, what in bindings
    )
    shutil.rmtree(FOLDER, ignore_errors=True)
    (FOLDER / "openbox").mkdir(parents=True)
    (FOLDER / "openbox/rc.xml").write_text(SETTINGS.format(contexts))
    (FOLDER / "openbox/menu.xml").write_text(MENU.format(TERMINAL))


def _spawn(argv: list[str], environment: dict[str, str], output: int | None = None) -> None:
    with Path(os.devnull).open("rb") as nothing, (FOLDER / "log").open("ab") as log:
        files = [nothing.fileno(), log.fileno() if output is None else output, log.fileno()]
        actions = [(os.POSIX_SPAWN_DUP2, file, number) for number, file in enumerate(files)]
        ignored = [signal.SIGPIPE, signal.SIGXFSZ]  # By Python, and a child would inherit that.
        os.posix_spawn(
            argv[0], argv, environment, file_actions=actions, setsid=True, setsigdef=ignored
        )
