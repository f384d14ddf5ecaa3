"""How an unattended agent's work looks in the terminal. Only these functions add colour."""

from admin_policy.text import printable, shorten

BOLD, DIM, RED, GREEN, YELLOW, CYAN = "1", "38;5;247", "31", "32", "33", "36"
HEAD_LINES, TAIL_LINES, LINE_LENGTH = 12, 20, 400


def styled(text: str, style: str) -> str:
    return f"\x1b[{style}m{printable(text)}\x1b[0m" if text else ""


def paragraph(mark: str, mark_style: str, text: str, style: str = "0") -> str:
    """A blank line, then the text hanging from a mark."""
    body = "\r\n  ".join(styled(line, style) for line in text.strip().split("\n"))
    return f"\r\n{styled(mark, mark_style)} {body}\r\n"


def detail(text: str, style: str = DIM) -> str:
    """Indented lines beneath a paragraph. A long text keeps its two ends."""
    lines = text.rstrip().splitlines()
    skipped = len(lines) - HEAD_LINES - TAIL_LINES
    if skipped > 1:
        lines[HEAD_LINES:-TAIL_LINES] = [f"… {skipped:,} more lines"]
    return "".join(f"  {styled(shorten(line, LINE_LENGTH), style)}\r\n" for line in lines)


def prompt(text: str) -> str:
    first, _, rest = text.strip().partition("\n")
    return paragraph("❯", CYAN, shorten(first, 2000), BOLD) + detail(rest, "0")  # noqa: RUF001


def command(text: str) -> str:
    return paragraph("$", CYAN, text, BOLD)


def notice(text: str) -> str:
    return paragraph("◇", DIM, text, DIM)


def failure(text: str) -> str:
    return paragraph("✗", RED, text, RED)


def warning(text: str) -> str:
    return paragraph("!", YELLOW, text, YELLOW)


def speech(text: str) -> str:
    return paragraph("●", GREEN, text) if text.strip() else ""


def thought(text: str) -> str:
    return paragraph("·", DIM, text, DIM) if text.strip() else ""


def tool_call(name: str, arguments: dict[str, object]) -> str:
    match arguments:
        case {"command": str(script)}:
            return command(script)
        case {"file_path": str(what)} | {"path": str(what)} | {"pattern": str(what)}:
            return paragraph("→", CYAN, f"{name} {what.removeprefix('/workspace/')}")
    return paragraph("→", CYAN, name)


def tool_result(content: object, *, failed: bool) -> str:
    return detail(text_of(content), RED if failed else DIM)


def text_of(content: object) -> str:
    """A message's content is a string, or blocks of which some are text."""
    if isinstance(content, list):
        texts = (block.get("text") for block in content if isinstance(block, dict))
        return "\n".join(text for text in texts if isinstance(text, str))
    return content if isinstance(content, str) else ""
