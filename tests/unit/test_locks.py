import subprocess
from concurrent.futures import ThreadPoolExecutor

from sessions.wire import unix


def test_looking_at_a_lock_leaves_it_free_while_another_thread_starts_programs(tmp_path):
    seen_locked = 0
    with ThreadPoolExecutor(1) as other:
        starting = other.submit(lambda: [subprocess.run(["true"]) for _ in range(300)])
        while not starting.done():
            seen_locked += unix.is_locked(tmp_path / "lock")

    assert seen_locked == 0
