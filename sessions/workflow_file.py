"""Reading a repo's CRABBOX.md into its settings. Imports no Django."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from yaml import MappingNode, Node, ScalarNode, SequenceNode

from admin_policy.text import NOT_TEXT
from sessions import front_matter
from sessions.front_matter import Problem, line_of

MAX_FILE_BYTES = 256 * 1024
MAX_PROMPT_PREFIX = 1000
MAX_BODY = 8000
MAX_COMMANDS = 50
MAX_COMMAND = 4000
MAX_NUMBER = 2**31 - 1

RUNTIMES = ("auto", "container", "crabbox")
POLICIES = ("open_pr", "merge_when_green", "fix_until_green_and_merge")
SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
# Each in order of priority.
RUNTIME_KEYS = ("runtime", "runtime_default", "runtime.default")
POLICY_KEYS = (
    "policy",
    "merge_policy",
    "merge_default_policy",
    "merge.default_policy",
    "merge.policy",
)
STALL_KEYS = ("stall_ms", "stallMs", "runtime.stall_ms")
PREFIX_KEYS = ("prompt_prefix", "prompt.prefix")

NULL_TAG = "tag:yaml.org,2002:null"

Value = TypeVar("Value")


class InvalidWorkflow(ValueError):
    pass


@dataclass(frozen=True)
class WorkflowFile:
    runtime: str = ""
    policy: str = ""
    stall_ms: int | None = None
    cap: int | None = None
    prompt_prefix: str = ""
    setup: tuple[str, ...] = ()
    validation: tuple[str, ...] = ()
    review: bool = False
    body: str = ""


def parse_workflow(content: bytes) -> WorkflowFile:
    if len(content) > MAX_FILE_BYTES:
        raise InvalidWorkflow(f"the file is larger than {MAX_FILE_BYTES // 1024} KiB")
    try:
        text = front_matter.decoded(content)
        source, body = front_matter.split_front_matter(text)
        settings = _Settings(source)
    except Problem as problem:
        raise InvalidWorkflow(str(problem)) from None

    workflow = WorkflowFile(
        runtime=settings.read(RUNTIME_KEYS, partial(_choice, RUNTIMES)) or "",
        policy=settings.read(POLICY_KEYS, partial(_choice, POLICIES)) or "",
        stall_ms=settings.read(STALL_KEYS, _positive_number),
        cap=settings.read(("cap",), _positive_number),
        prompt_prefix=settings.read(PREFIX_KEYS, partial(settings.text, MAX_PROMPT_PREFIX)) or "",
        setup=settings.read(("setup",), settings.commands) or (),
        validation=settings.read(("validation.required",), settings.commands) or (),
        review=settings.read(("review",), _switch) or False,
        body=body.strip(),
    )
    settings.read(("validation",), _validation_section)
    problems = settings.problems
    if len(workflow.body) > MAX_BODY:
        line = text.count("\n") - body.lstrip().count("\n") + 1
        problems.append(Problem(line, f"the body must be at most {MAX_BODY} characters"))
    if problems:
        problems.sort(key=lambda problem: problem.line)
        raise InvalidWorkflow("; ".join(map(str, problems)))
    return workflow


class _Settings:
    """Reads values from front matter, and keeps going so that every bad one is named."""

    def __init__(self, source: str) -> None:
        self.lines = source.splitlines()
        self.root = front_matter.compose(source)
        self.problems = list(front_matter.repeated_keys(self.root)) if self.root else []

    def read(self, keys: tuple[str, ...], convert: Callable[[str, Node], Value]) -> Value | None:
        with self._collecting():
            for key in keys:
                node = front_matter.find(self.root, key) if self.root else None
                is_section = key == "runtime" and isinstance(node, MappingNode)
                if node and not is_section and node.tag != NULL_TAG and node.value != "":
                    return convert(key, node)
        return None

    def text(self, limit: int, name: str, node: Node) -> str:
        # YAML takes the "!" of `! grep x` for a tag; dropping it would invert the command.
        tagged = self.lines[node.start_mark.line][node.start_mark.column :].startswith("!")
        if tagged or not isinstance(node, ScalarNode):
            raise Problem(line_of(node), f"{name} is not text to YAML, so quote it")
        text: str = node.value.strip()
        if len(text) > limit:
            raise Problem(line_of(node), f"{name} must be at most {limit} characters")
        if NOT_TEXT.search(text):
            raise Problem(line_of(node), f"{name} has an escape that is not a character")
        return text

    def commands(self, name: str, node: Node) -> tuple[str, ...]:
        items = node.value if isinstance(node, SequenceNode) else [node]
        if len(items) > MAX_COMMANDS:
            raise Problem(line_of(node), f"{name} must have at most {MAX_COMMANDS} commands")
        commands = []
        for item in items:
            with self._collecting():
                if not (command := self.text(MAX_COMMAND, f"a command in {name}", item)):
                    raise Problem(line_of(item), f"a command in {name} is empty")
                commands.append(command)
        return tuple(commands)

    @contextmanager
    def _collecting(self) -> Iterator[None]:
        try:
            yield
        except Problem as problem:
            self.problems.append(problem)


def _word(node: Node) -> str:
    return str(node.value).strip().lower() if isinstance(node, ScalarNode) else ""


def _choice(choices: tuple[str, ...], name: str, node: Node) -> str:
    if _word(node) not in choices:
        raise Problem(line_of(node), f"{name} must be {', '.join(choices[:-1])} or {choices[-1]}")
    return _word(node)


def _switch(name: str, node: Node) -> bool:
    if _word(node) not in SWITCHES:
        raise Problem(line_of(node), f"{name} must be true or false")
    return SWITCHES[_word(node)]


def _positive_number(name: str, node: Node) -> int:
    whole = re.fullmatch(r"\+?([0-9]{1,10})(?:\.0)?", _word(node).replace("_", ""))
    if whole is None or not 0 < int(whole[1]) <= MAX_NUMBER:
        raise Problem(line_of(node), f"{name} must be a whole number from 1 to {MAX_NUMBER}")
    return int(whole[1])


def _validation_section(name: str, node: Node) -> None:
    # Ignoring commands put directly under `validation` would let unchecked work pass.
    if not isinstance(node, MappingNode):
        raise Problem(line_of(node), f"{name} must list its commands under `required:`")
