// xterm.js, set up for a terminal that other people may be looking at too.
import { FitAddon } from "../../vendor/addon-fit/addon-fit.mjs";
import { Unicode11Addon } from "../../vendor/addon-unicode11/addon-unicode11.mjs";
import { Terminal } from "../../vendor/xterm/xterm.mjs";

const FONT_SIZE = 13;
const SMALLEST_FONT = 9;
const [FEWEST_CELLS, MOST_CELLS] = [10, 300];
const THEME = {
  foreground: "#d6dae1",
  background: "#0e1014",
  cursor: "#ff8a5e",
  selectionBackground: "#3a4152",
  black: "#24272e",
  red: "#ff7b86",
  green: "#6ad392",
  yellow: "#e8c26a",
  blue: "#7db0ff",
  magenta: "#d29bf5",
  cyan: "#67d0dd",
  white: "#d6dae1",
  brightBlack: "#7d8594",
};
// The keeper answers a program's questions. If each viewer did too, it would get many answers.
const QUERIES = [
  { final: "c" },
  { prefix: ">", final: "c" },
  { final: "n" },
  { prefix: "?", final: "n" },
  { prefix: ">", final: "q" },
  { intermediates: "$", final: "p" },
  { prefix: "?", intermediates: "$", final: "p" },
];
const COLOUR_COMMANDS = [4, 10, 11, 12];

export class View {
  #fit = new FitAddon();
  #decoder = new TextDecoder();

  constructor(container) {
    this.terminal = new Terminal({
      allowProposedApi: true,
      cursorInactiveStyle: "none",
      disableStdin: true,
      fontFamily: getComputedStyle(container).getPropertyValue("--mono"),
      fontSize: FONT_SIZE,
      scrollback: 10_000,
      theme: THEME,
    });
    const { terminal } = this;
    terminal.loadAddon(this.#fit);
    terminal.loadAddon(new Unicode11Addon());
    terminal.unicode.activeVersion = "11";
    for (const query of QUERIES) terminal.parser.registerCsiHandler(query, () => true);
    terminal.parser.registerDcsHandler({ intermediates: "$", final: "q" }, () => true);
    for (const code of COLOUR_COMMANDS) terminal.parser.registerOscHandler(code, (text) => text.includes("?"));
    terminal.attachCustomKeyEventHandler((event) => this.#isForTerminal(event));
    terminal.open(container);
  }

  /** xterm.js's own decoder drops a character that is split just after an 0x80 byte. */
  write(bytes, drawn) {
    this.terminal.write(this.#decoder.decode(bytes, { stream: true }), drawn);
  }

  reset() {
    this.#decoder = new TextDecoder();
    this.terminal.write("\x18\x1bc");
  }

  /** The columns and rows that fit at the usual font size. */
  naturalSize() {
    const { cols, rows } = this.#measure(FONT_SIZE);
    return [cols, rows].map((count) => Math.min(Math.max(count, FEWEST_CELLS), MOST_CELLS));
  }

  /** Take this size, shrinking the text if someone with a larger window chose it. */
  show([cols, rows]) {
    for (let size = FONT_SIZE; size >= SMALLEST_FONT; size -= 0.5) {
      const room = this.#measure(size);
      if (room.cols >= cols && room.rows >= rows) break;
    }
    this.terminal.resize(cols, rows);
  }

  #measure(fontSize) {
    this.terminal.options.fontSize = fontSize;
    return this.#fit.proposeDimensions() ?? this.terminal;
  }

  #isForTerminal(event) {
    const { terminal } = this;
    if (event.key === "Enter" && event.shiftKey && !event.isComposing) {
      // Agents read Alt+Enter as a new line. A terminal sends Shift+Enter as plain Enter.
      if (event.type === "keydown") terminal.input("\x1b\r");
      event.preventDefault();
      return false;
    }
    if (event.ctrlKey && event.key === ".") {
      terminal.blur();
      return false;
    }
    if (event.ctrlKey && event.code === "KeyC" && terminal.hasSelection()) {
      document.execCommand("copy");
      terminal.clearSelection();
      event.preventDefault();
      return false;
    }
    const pastes = event.ctrlKey && event.code === "KeyV";
    return !pastes && !terminal.options.disableStdin;
  }
}
