from concurrent.futures import ThreadPoolExecutor
from queue import Empty

from kombu import Connection

WRITERS, EACH = 3, 200


def test_each_message_is_read_whole_and_once_while_others_are_written(tmp_path):
    options = {
        "data_folder_in": str(tmp_path),
        "data_folder_out": str(tmp_path),
        "polling_interval": 0.001,
    }
    (tmp_path / "0_left-empty-by-a-crash.jobs.msg").touch()

    def queue():
        return Connection(
            "localhost", transport="crabfleet.broker:Transport", transport_options=options
        ).SimpleQueue("jobs", no_ack=True)

    def write(writer):
        jobs = queue()
        for number in range(EACH):
            jobs.put({"id": writer * EACH + number, "padding": "x" * 20_000})

    def read():
        jobs, seen = queue(), []
        while True:
            finished = all(writer.done() for writer in writers)
            try:
                seen.append(jobs.get_nowait().payload["id"])
            except Empty:
                if finished:
                    return seen

    with ThreadPoolExecutor(WRITERS + 2) as pool:
        writers = [pool.submit(write, writer) for writer in range(WRITERS)]
        readers = [pool.submit(read) for _ in range(2)]

    assert sorted(readers[0].result() + readers[1].result()) == list(range(WRITERS * EACH))
    assert list(tmp_path.iterdir()) == []
