"""The hook of a cautious agent: a command that nobody has allowed is noted down, and refused."""

import json
import re
import sys
from pathlib import Path

ALLOWED = "/etc/crabfleet/allowed-commands.json"
ASKED = "/tmp/crabfleet-asked.jsonl"
SHELL_TOOLS = ("bash", "exec_command", "shell", "run_shell_command")
# One program that only reads, with nothing that a shell would expand, chain or redirect.
ONLY_READS = re.compile(
    r"(?!.*--(?:out|pre|ext|host))(?:ls|pwd|cat|head|tail|wc|grep|rg|git (?:status|diff|log|show))"
    r"(?: +[\w./:=,+@-]+)*"
)
REFUSAL = (
    "A person has to allow this first, and Crabfleet will ask them. "
    "Do not try another way: say why you need it, and end your turn."
)


def request_in(call: dict[str, object]) -> str:
    match call:
        case {"tool_name": str(tool)} if tool.startswith("mcp"):
            return tool
        case {"tool_name": str(tool), "tool_input": {"command": str(command)}}:
            return command.strip() if tool.lower() in SHELL_TOOLS else ""
    return ""


def main() -> int:
    request = request_in(json.load(sys.stdin))
    allowed = json.loads(Path(ALLOWED).read_bytes())
    if not request or request in allowed or ONLY_READS.fullmatch(request):
        return 0
    with Path(ASKED).open("a") as asked:
        print(json.dumps(request), file=asked)
    print(REFUSAL, file=sys.stderr)
    return 2  # Every agent takes this status as a refusal.


if __name__ == "__main__":
    sys.exit(main())
