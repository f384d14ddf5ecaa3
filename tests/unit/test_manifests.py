import json
import os
from dataclasses import asdict

import pytest
import yaml

from sessions.manifests.reader import read_repo, scan
from sessions.manifests.shapes import Channel, Dependency, Tick

FRONT_MATTER = """\
---
name: tides
family: service
version: 1.10
summary: "Tide tables"
provides:
  - tool_name: forecast
    description: Next tide
    endpoint: http://localhost:8900/forecast
  - tool_name: tides_run
  - chart
depends_on:
  - service: store
    port: 8847
    required: false
    reason: Keeps readings
ticks:
  heartbeat: 30
  triggers: [port.change]
io:
  pushes:
    - name: table
      dest: store
      interval: 3600
---
"""
PROSE = """\
# 🌊 Tides — tables for sailors

Tide tables
for the coast.

## Tools

- `chart.py` — Draw a chart,
  in colour
  - a nested remark
- `deploy.sh` - Ship it (http://localhost:8900/deploy)
- `bin/load.sh`: Load, see https://docs.invalid/load
- `gone.sh`

```
- `example.sh` — not a tool
```

## Provides

- tide tables
"""
YAML = """\
name: tides
description: Tide tables 🌊
port: 8900
status: core
tools:
  - {name: load, type: script, path: bin/load.sh}
  - {name: health, type: http, endpoint: "http://localhost:8900/health"}
  - {name: ask, type: mcp, path: src/chart.py}
  - {name: tick, type: builtin}
"""
SCRIPTS = {"src/chart.py": "", "bin/load.sh": "", "install.sh": ""}


@pytest.fixture
def root(tmp_path):
    (tmp_path / "repo").mkdir()
    return tmp_path / "repo"


def read(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        if isinstance(content, str) and content.startswith("#!"):
            (root / name).chmod(0o755)
    return read_repo(root)


def targets(repo):
    return {
        tool.name: None if tool.unresolved else tool.endpoint or tool.path
        for tool in repo.tools
        if tool.type != "builtin" or tool.unresolved
    }


def test_front_matter(root):
    repo = read(root, {"MANIFEST.md": FRONT_MATTER, **SCRIPTS})

    assert (repo.name, repo.version, repo.description) == ("tides", "1.10", "Tide tables")
    assert targets(repo) == {
        "forecast": "http://localhost:8900/forecast",
        "tides_run": None,
        "chart": "src/chart.py",
    }
    assert repo.depends_on == [Dependency("store", 8847, "", False, "Keeps readings")]
    assert repo.tick == Tick(30, ["port.change"])
    assert repo.io.pushes == [Channel("table", peer="store", interval=3600)]
    assert repo.problems == []


def test_prose(root):
    repo = read(root, {"MANIFEST.md": PROSE, **SCRIPTS})

    assert (repo.name, repo.description) == ("tides", "Tide tables for the coast.")
    assert targets(repo) == {
        "chart": "src/chart.py",
        "deploy": "http://localhost:8900/deploy",
        "load": "bin/load.sh",
        "gone": None,
    }
    assert (repo.tools[0].description, repo.tools[0].line) == ("Draw a chart, in colour", 8)
    assert (repo.provides, repo.problems) == (["tide tables"], [])


@pytest.mark.parametrize("file", ["MANIFEST.yaml", "MANIFEST.json"])
def test_yaml_and_json(root, file):
    content = YAML if file.endswith("yaml") else json.dumps(yaml.safe_load(YAML), indent="\t")
    repo = read(root, {file: content, **SCRIPTS})

    assert (repo.description, repo.port, repo.status) == ("Tide tables 🌊", 8900, "core")
    assert [(tool.name, tool.type, tool.unresolved) for tool in repo.tools] == [
        ("load", "script", ""),
        ("health", "http", ""),
        ("ask", "mcp", ""),
        ("tick", "builtin", ""),
    ]
    assert repo.problems == []


def test_tick_and_io_files_override_the_manifest(root):
    tick = "---\nheartbeat: 5\non_tick: [check_service_health]\n---\n# Notes\n"
    io = "---\npushes:\n  - {name: log, path: out.txt}\npulls:\n  - {name: a, source: b}\n---\n"
    repo = read(root, {"MANIFEST.md": FRONT_MATTER, "TICK.md": tick, "IO.md": io})

    assert repo.tick == Tick(5, ["port.change"], ["check_service_health"])
    assert repo.io.pushes == [Channel("log", path="out.txt")]
    assert repo.io.pulls == [Channel("a", peer="b")]


def test_tools_are_detected_where_none_is_listed_and_claws_always(root):
    files = {
        "install.sh": "",
        "scripts/build.sh": "#!/bin/sh",
        "scripts/notes.txt": "",
        "CRAB/claws/my tool.py": "",
        "CRAB/claws/my tool.sh": "",
        "CRAB/claws/README.md": "",
    }
    claws = {"my-tool": "CRAB/claws/my tool.py", "my-tool.sh": "CRAB/claws/my tool.sh"}

    detected = {"install": "install.sh", "build": "scripts/build.sh"}
    assert targets(read(root, files)) == claws | detected
    listed = read(root, {"MANIFEST.yaml": "tools: [build]"})
    assert targets(listed) == claws | {"build": "scripts/build.sh"}


@pytest.mark.parametrize("manifest", [FRONT_MATTER, PROSE], ids=["front matter", "prose"])
@pytest.mark.parametrize(
    "retype",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "  \n"),
        lambda text: text.replace("name:", "Name:").replace("## Tools", "##  TOOLS:"),
    ],
)
def test_a_file_as_people_type_it_reads_the_same(root, manifest, retype):
    clean = read(root, {"MANIFEST.md": manifest, **SCRIPTS})

    assert read(root, {"MANIFEST.md": retype(manifest)}) == clean


@pytest.mark.parametrize(
    ("file", "content", "line", "cause"),
    [
        ("MANIFEST.md", "---\nname: a\nb: c: d\n---\n", 3, "not valid YAML"),
        ("MANIFEST.md", "\n---\nname: a\n", 2, "never closed"),
        ("MANIFEST.md", "---\nname: a\n---\n## Tools\n- build\n", 5, "in backticks"),
        ("MANIFEST.md", b"# a\n\xff", 2, "UTF-8"),
        ("MANIFEST.json", '{\n"name": "a",\n}', 3, "not valid JSON"),
        ("MANIFEST.json", '{\n"port":\n99999}', 3, "from 1 to 65535"),
        ("MANIFEST.json", "[" * 100_000, 1, "nested"),
        ("MANIFEST.yaml", "a: " + "[" * 40, 1, "nested"),
        ("MANIFEST.yaml", "#" * 300_000, 1, "larger than 256 KiB"),
        ("MANIFEST.yaml", "".join(f"k{n}: 1\n" for n in range(101)), 1, "at most 100 keys"),
        ("MANIFEST.yaml", "name: a\nname: b", 2, "set twice"),
        ("MANIFEST.yaml", "\nname: [a]", 2, "single value"),
        ("TICK.md", "---\nheartbeat: 0\n---\n", 2, "whole number"),
        ("IO.md", "---\npushes:\n  - dest: a\n---\n", 3, "name is missing"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_broken_file_gives_its_line_and_tools_are_still_detected(
    root, file, content, line, cause
):
    repo = read(root, {file: content, "install.sh": ""})

    [problem] = repo.problems
    assert (problem.file, problem.line) == (file, line)
    assert cause in problem.message
    assert targets(repo) == {"install": "install.sh"}


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("path: ../secret.sh", "outside the repo"),
        ("path: /bin/sh", "outside the repo"),
        ("path: 'C:\\a.bat'", "outside the repo"),
        ("path: link.sh", "outside the repo"),
        ("endpoint: 'file:///a'", "http://"),
        ("type: rocket", "must be script"),
        ("type: builtin", "not built in"),
    ],
)
def test_a_bad_tool_is_unresolved_and_spares_the_others(root, entry, cause):
    (root.parent / "secret.sh").touch()
    (root / "link.sh").symlink_to(root.parent / "secret.sh")
    manifest = f"tools:\n  - install\n  - {{name: bad, {entry}}}\n"
    repo = read(root, {"MANIFEST.yaml": manifest, "install.sh": ""})

    assert targets(repo) == {"install": "install.sh", "bad": None}
    assert [(problem.line, cause in problem.message) for problem in repo.problems] == [(3, True)]


def test_links_out_of_the_repo_and_pipes_are_not_read(root):
    (root.parent / "secret.yaml").write_text("description: secret")
    (root / "MANIFEST.yaml").symlink_to(root.parent / "secret.yaml")
    (root / "CRAB").mkdir()
    (root / "CRAB/claws").symlink_to(root.parent)
    os.mkfifo(root / "TICK.md")
    repo = read_repo(root)

    assert [problem.file for problem in repo.problems] == ["MANIFEST.yaml", "TICK.md"]
    assert (repo.description, targets(repo)) == ("", {})


def test_aliases_cannot_multiply_a_manifest(root):
    levels = "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(25))
    tool = f"a0: &a0 {{name: a, description: {'x' * 50_000}}}\n"
    repo = read(root, {"MANIFEST.yaml": f"{tool}{levels}provides: *a25\ntools: [{'*a0,' * 999}]"})

    assert len(json.dumps(asdict(repo))) < 5000
    assert any("at most 200" in problem.message for problem in repo.problems)


@pytest.mark.parametrize(
    ("written", "name"), [("../../A b", "a-b"), ("..", "repo"), ("x" * 300, "x" * 48)]
)
def test_names_are_safe_in_file_names(root, written, name):
    assert read(root, {"MANIFEST.yaml": f"name: {written}"}).name == name


def test_scan_goes_one_level_deep_and_passes_over_other_kinds_of_manifest(root):
    files = {
        "a/manifest.md": "",
        "b/manifest.json": '{"tools": []}',
        "c/deep/MANIFEST.md": "",
        "web/manifest.json": '{"name": "An app", "icons": []}',
    }
    read(root, files)

    assert [repo.name for repo in scan(root)] == ["a", "b"]
