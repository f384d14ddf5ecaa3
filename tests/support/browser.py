import shutil

from tests.support.waiting import until

QUIET_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]
# xterm.js draws only the visible rows, so tests read its buffer.
BUFFER_TEXT = """element => {
  const buffer = element.terminal?.buffer.active;
  const line = (_, row) => buffer.getLine(row).translateToString(true);
  return Array.from({ length: buffer?.length ?? 0 }, line).join("\\n");
}"""


def launch(playwright):
    executable = shutil.which("chromium") or shutil.which("google-chrome")
    assert executable, "Chromium is missing; `make test` installs it"
    return playwright.chromium.launch(executable_path=executable, args=QUIET_FLAGS)


def terminal_text(page, selector="crab-terminal"):
    return page.locator(selector).first.evaluate(BUFFER_TEXT)


def expect_terminal(page, text, selector="crab-terminal"):
    until(
        lambda: text in terminal_text(page, selector),
        lambda: f"{text!r} in:\n{terminal_text(page, selector).strip()[-2000:]}",
    )
