"""What a server's own processes use. People's shells and programs are left out."""

import time
from collections import Counter
from contextlib import suppress

import psutil

from tests.support.server import MARKS


def own_processes(server):
    """Each with its role."""
    supervisor = psutil.Process(server.process.pid)
    roles = dict.fromkeys([supervisor, *supervisor.children()], "other")
    for name in MARKS:
        roles[server.child(name)] = name
    roles |= dict.fromkeys(server.child("worker").children(), "worker")
    for keeper in server.keepers():
        roles[keeper] = "keepers"
        for bubblewrap in keeper.children():
            with suppress(psutil.NoSuchProcess):  # It may be a passing `du`.
                roles |= dict.fromkeys([bubblewrap, *bubblewrap.children()], "guests")
    return roles


def _total(roles, read):
    totals = Counter()
    for process, role in roles.items():
        with suppress(psutil.NoSuchProcess):
            totals[role] += read(process)
    return totals


def memory_mb(roles):
    """PSS, by role."""
    return _total(roles, lambda process: process.memory_full_info().pss / 1e6)


def cpu_percent(roles, wait):
    """Of one core until `wait` returns, by role, with what their finished children used."""

    def used():
        return _total(roles, lambda process: sum(process.cpu_times()[:4]))

    before, began = used(), time.perf_counter()
    wait()
    after, elapsed = used(), time.perf_counter() - began
    return Counter({role: 100 * max(0, after[role] - before[role]) / elapsed for role in after})


def by_role(totals, unit):
    return ", ".join(f"{role} {value:,.1f}{unit}" for role, value in totals.most_common())
