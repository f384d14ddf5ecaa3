import json
import os
import subprocess
import sys

import pytest

from admin_policy.datadir import DataDir
from tests.support.environment import clean_environment

START = """
import logging
from admin_policy.datadir import DataDir
from sessions.wire import logs
logs.configure(DataDir.locate())
log = logging.getLogger("sessions.some")
"""


@pytest.fixture
def data(tmp_path):
    return DataDir(tmp_path)


def logged(data, code, *, journal=False, **settings):
    path = data.folder("logs") / "web.log"
    with path.open("ab") as file:
        facts = os.fstat(file.fileno())
        settings["JOURNAL_STREAM"] = f"{facts.st_dev}:{facts.st_ino if journal else 0}"
        environment = clean_environment(CRABFLEET_DATA_DIR=str(data.root), **settings)
        subprocess.run(
            [sys.executable, "-c", START + code], env=environment, stderr=file, check=True
        )
    return path.read_text()


def test_an_entry_is_one_line_of_json_with_its_context_and_no_secret(data):
    secrets = [data.secret("host-token"), "plain-model-key", "db-password", "ghp_" + "a" * 30]
    code = f"""
logging.getLogger("httpx").info("a library's chatter")
with logs.about(request_id="abc"):
    try:
        raise OSError({" ".join(secrets)!r} + " redis://:pw@host /ssh/link/c0de")
    except OSError:
        log.exception("Lost IS-7\\nagain")
"""
    text = logged(
        data,
        code,
        CRABFLEET_LOG_FORMAT=" JSON",
        CRABFLEET_LOG_LEVEL="debug",
        OPENAI_API_KEY="plain-model-key",
        DATABASE_URL="postgres://crab:db-password@db/fleet",
    )

    entry = json.loads(text)
    assert (entry["message"], entry["level"]) == ("Lost IS-7\nagain", "error")
    assert (entry["request_id"], entry["session_id"]) == ("abc", "IS-7")
    assert "OSError: [credential]" in entry["exception"]
    assert [secret for secret in [*secrets, ":pw", "c0de"] if secret in text] == []


def test_the_journal_is_told_each_lines_priority_and_text_stays_text(data):
    lines = logged(data, "log.warning('one\\x1b[2J\\n<0>two')", journal=True).splitlines()

    assert lines[0].startswith("<4>20")
    assert "\x1b" not in lines[0]
    assert lines[1:] == ["<4>  <0>two"]


def test_a_log_file_does_not_grow_without_bound(data):
    logged(data, "logs.MAX_FILE_BYTES = 1000\nfor n in range(200): log.error('entry %s', n)")

    older, newer = (data.root / "logs" / name for name in ("web.log.1", "web.log"))
    assert max(older.stat().st_size, newer.stat().st_size) < 1100
    lines = (older.read_text() + newer.read_text()).splitlines()
    assert [int(line.split()[-1]) for line in lines] == list(range(200 - len(lines), 200))
