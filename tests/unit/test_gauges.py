import os
import socket
from pathlib import Path

from sessions.host.keeper.gauges import Gauges


def test_a_port_is_listed_unless_the_agent_itself_holds_it(tmp_path):
    (tmp_path / "proc").mkdir()
    (tmp_path / "proc/1").symlink_to("/proc/self")
    root, own_name = os.open(tmp_path, os.O_RDONLY), Path("/proc/self/comm").read_text().strip()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port, gauges = listener.getsockname()[1], Gauges(root, [])

        assert port in gauges.listening_ports(agent="another")
        assert port not in gauges.listening_ports(agent=own_name)
    os.close(root)
