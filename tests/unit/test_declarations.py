import subprocess
import sys

KEEPER = r"""
import sys
from pathlib import Path
from admin_policy.datadir import DataDir
from sessions.host.keeper.declarations import import_pyghostty

import_pyghostty(DataDir(Path(sys.argv[1])))
from sessions.host.keeper.screen import Screen

screen = Screen(print, lambda: print("bell"))
screen.feed("\x1b[1;38;2;1;2;3mcrab 🦀\r\n".encode() * 50)
screen.feed(b"\a\x1b[6n\x1b[?1049h\x1b[44mfull\x1b[K\x1b[3")
print(screen.snapshot(), screen.flowing_text(), screen.last_line())
print("pycparser" in sys.modules, file=sys.stderr)
"""


def test_only_the_first_keeper_parses_and_the_next_draws_the_same(tmp_path):
    first, second = (
        subprocess.run([sys.executable, "-c", KEEPER, tmp_path], capture_output=True, text=True)
        for _ in range(2)
    )

    assert (first.stderr, second.stderr) == ("True\n", "False\n")
    assert "38;2;1;2;3" in first.stdout
    assert second.stdout == first.stdout
