import pytest

from sessions.workflow_file import InvalidWorkflow, WorkflowFile, parse_workflow

SAMPLE = """---
runtime:
  default: container
  stall_ms: 60000
merge:
  default_policy: merge_when_green
cap: 3
prompt_prefix: Be Brief.
setup: npm ci
validation:
  required:
    - make Test
    - true
    - 010
review: true
---
# Rules

Keep it small.
"""
EXPECTED = WorkflowFile(
    runtime="container",
    policy="merge_when_green",
    stall_ms=60000,
    cap=3,
    prompt_prefix="Be Brief.",
    setup=("npm ci",),
    validation=("make Test", "true", "010"),
    review=True,
    body="# Rules\n\nKeep it small.",
)


def parse(settings):
    return parse_workflow(f"---\n{settings}\n---\n".encode())


@pytest.mark.parametrize(
    "text",
    [
        SAMPLE,
        SAMPLE.replace("\n", "\r\n"),
        "\ufeff" + SAMPLE,
        "\n" + SAMPLE,
        SAMPLE.replace("---", "---  "),
        SAMPLE.replace("cap: 3", '# Slots\ncap: "3"\t# enough\nunknown: [1, {a: b}]'),
        SAMPLE.replace("container", "Container").replace("merge_when", "MERGE_When"),
        SAMPLE.replace("review: true", "review: YES"),
        SAMPLE.replace("validation:\n  required:", "validation.required:"),
    ],
)
def test_how_the_file_is_typed_changes_nothing(text):
    assert parse_workflow(text.encode()) == EXPECTED


@pytest.mark.parametrize(
    ("field", "keys", "winner", "loser"),
    [
        ("runtime", "runtime runtime_default runtime.default", "crabbox", "auto"),
        (
            "policy",
            "policy merge_policy merge_default_policy merge.default_policy merge.policy",
            "open_pr",
            "merge_when_green",
        ),
        ("stall_ms", "stall_ms stallMs runtime.stall_ms", 5, 6),
        ("prompt_prefix", "prompt_prefix prompt.prefix", "First", "Second"),
    ],
)
def test_each_spelling_beats_those_after_it(field, keys, winner, loser):
    keys = keys.split()
    for index, key in enumerate(keys):
        lines = [f"{later}: {loser}" for later in keys[index + 1 :]] + [f"{key}: {winner}"]
        assert getattr(parse("\n".join(lines)), field) == winner


def test_front_matter_is_optional():
    assert parse_workflow(b"Hello\n---\ncap: 1\n") == WorkflowFile(body="Hello\n---\ncap: 1")
    assert parse_workflow(b"") == parse("# nothing") == parse("cap:\nsetup:") == WorkflowFile()


def test_anchors_and_merges_work_but_are_never_expanded():
    bomb = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 40)]
    lines = ["a0: &a0 [make]", *bomb, "base: &b {cap: 2, <<: *b}", "<<: *b", "setup: *a0"]
    assert parse("\n".join(lines)) == WorkflowFile(cap=2, setup=("make",))


def test_every_bad_value_is_named_with_its_line():
    with pytest.raises(InvalidWorkflow) as refusal:
        parse("review: maybe\ncap: 0\nruntime: cloud")
    assert str(refusal.value) == (
        "line 2: review must be true or false; "
        "line 3: cap must be a whole number from 1 to 2147483647; "
        "line 4: runtime must be auto, container or crabbox"
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("cap: 1.5", "line 2: cap must be"),
        ("cap: true", "line 2: cap must be"),
        ("cap: 1\ncap: 2", "line 3: cap is set twice"),
        ("merge.policy: open_pr\nmerge:\n  policy: open_pr", "line 4: merge.policy is set twice"),
        ("setup:\n  - ls\n  - echo a: b", "line 4: .* quote it"),
        ("setup:\n  - ! grep TODO x", "line 3: .* quote it"),
        ("setup:\n  - ls\n  -", "line 4: .* is empty"),
        ("validation: [make]", "line 2: .* under `required:`"),
        ('cap: 1\nsetup: "ls\nreview: no', "line 3: not valid YAML"),
        ("cap: 1\nsetup: echo a: b", "line 3: not valid YAML"),
        ("cap: 1\nsetup: \x07", "line 3: not valid YAML"),
        ("- a", "line 2: the front matter must be"),
        pytest.param("a: " + "[" * 100_000, "line 2: .* nest", id="deep"),
        pytest.param("a:\n" + "- " * 100_000, "line 3: .* nest", id="deep-block"),
        pytest.param("prompt_prefix: " + "x" * 1001, "at most 1000", id="prefix"),
        pytest.param("setup: " + "x" * 4001, "at most 4000", id="command"),
        pytest.param("setup:" + "\n- ls" * 51, "at most 50 commands", id="commands"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(InvalidWorkflow, match=message):
        parse(settings)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"---\ncap: 1\n", "line 1: .* never closed"),
        (b"a\ncaf\xe9", "line 2: .* UTF-8"),
        pytest.param(b"---\n---\n\n" + b"x" * 8001, "line 4: .* at most 8000", id="body"),
        pytest.param(b" " * (256 * 1024 + 1), "256 KiB", id="file"),
    ],
)
def test_bad_files_are_refused(content, message):
    with pytest.raises(InvalidWorkflow, match=message):
        parse_workflow(content)
