import socket
import threading
from contextlib import contextmanager, suppress

from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve


@contextmanager
def gated_bridge(path, gate):
    """A WebSocket that leads through the gate to a VNC server's Unix socket."""

    def bridge(browser):
        def copy_down():
            with suppress(ConnectionClosed, OSError):
                while data := vnc.recv(65536):
                    browser.send(data)

        with socket.socket(socket.AF_UNIX) as vnc, suppress(ConnectionClosed):
            vnc.connect(str(path))
            threading.Thread(target=copy_down, daemon=True).start()
            for data in browser:
                vnc.sendall(gate.feed(data))

    with serve(bridge, "127.0.0.1", 0, compression=None, close_timeout=0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"ws://127.0.0.1:{server.socket.getsockname()[1]}/"
