"""Run benchmarks, and hold their figures against the targets: `make bench ARGS="NAME --help"`."""

import argparse
import importlib
import itertools
import os
import sys
import time
import traceback

from benchmarks import targets

HEADLINE = ["terminal", "busy_echo", "fan_out", "starts", "routes", "grid", "up"]
OTHERS = ["backup", "board", "capacity", "commands", "crowd", "desktop", "desktop_relay"]
OTHERS += ["modes", "recordings", "runner", "shell"]


def run(name, options):
    """Returns whether it ran to its end. One that breaks does not cost the others' figures."""
    print(f"\n## {name}\n", flush=True)
    sys.argv = [f"python -m benchmarks {name}", *options]
    try:
        importlib.import_module(f"benchmarks.{name}").main()
    except Exception:
        traceback.print_exc()
        return False
    return True


def main():
    words = sys.argv[1:]
    names = list(itertools.takewhile(lambda word: not word.startswith("-"), words))
    options = words[len(names) :]
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        usage="%(prog)s [NAME ...] [OPTIONS]",
        description=__doc__,
        epilog=f"With no name: {', '.join(HEADLINE)}. Only by name: {', '.join(OTHERS)}.",
    )
    if not names:
        parser.parse_args(options)  # Options belong to a named benchmark.
    for name in set(names) - {*HEADLINE, *OTHERS}:
        parser.error(f"there is no benchmark “{name}”. {parser.epilog}")
    began, load = time.monotonic(), os.getloadavg()[0]
    broken = [name for name in names or HEADLINE if not run(name, options)]
    if targets.verdicts:
        print(f"\n## Targets\n\n{targets.HEADING}", *targets.verdicts, sep="\n")
    print(f"\nIt took {time.monotonic() - began:.0f} s. The load average before was {load:.1f}.")
    if broken:
        sys.exit(f"These broke: {', '.join(broken)}")


if __name__ == "__main__":
    main()
