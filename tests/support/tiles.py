"""Seeing what a page's terminals are sent, and putting its tab out of sight."""

COUNT_OUTPUT = """
window.outputReceived = {};
window.WebSocket = class extends WebSocket {
  constructor(...address) {
    super(...address);
    this.addEventListener("message", ({ data }) => {
      if (!this.url.includes("/terminal/") || new DataView(data).getUint8(3) !== 20) return;
      const name = new Uint8Array(data, 8, new DataView(data).getUint32(4, true));
      const session = String.fromCharCode(...name);
      outputReceived[session] = (outputReceived[session] ?? 0) + data.byteLength;
    });
  }
};"""
SET_HIDDEN = """hidden => {
  Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
  document.dispatchEvent(new Event("visibilitychange"));
}"""


def count_terminal_output(page):
    page.add_init_script(COUNT_OUTPUT)


def output_received(page):
    """Bytes of Output frames so far, for each session."""
    return page.evaluate("outputReceived")


def hide_tab(page, hidden=True):
    """Playwright keeps every tab in front, so the page is only told that it is not."""
    page.evaluate(SET_HIDDEN, hidden)
