// The keys that a touch screen's keyboard lacks. terminal.css shows the row only on such a screen.
const KEYS = [
  { label: "Esc", sends: "\x1b" },
  { label: "Tab", sends: "\t" },
  { label: "⇧Tab", name: "Shift Tab", sends: "\x1b[Z" },
  { label: "Ctrl" },
  { label: "^C", name: "^C, interrupt", sends: "\x03" },
  { label: "←", name: "Left", arrow: "D" },
  { label: "↓", name: "Down", arrow: "B" },
  { label: "↑", name: "Up", arrow: "A" },
  { label: "→", name: "Right", arrow: "C" },
];
const ARROW = /^\x1b[[O]([A-D])$/;

export class KeyRow {
  element = Object.assign(document.createElement("div"), { className: "terminal-keys" });
  #ctrl;

  constructor(terminal) {
    for (const { label, name, sends, arrow } of KEYS) {
      const button = Object.assign(document.createElement("button"), { textContent: label, ariaLabel: name ?? null });
      if (arrow) {
        button.onclick = () => terminal.input(`\x1b${terminal.modes.applicationCursorKeysMode ? "O" : "["}${arrow}`);
      } else if (sends) {
        button.onclick = () => terminal.input(sends);
      } else {
        this.#ctrl = Object.assign(button, { ariaPressed: false });
        button.onclick = () => {
          button.ariaPressed = !this.#ctrlIsDown;
          terminal.focus();
        };
      }
      this.element.append(button);
    }
    // Taking the focus would put the keyboard away.
    this.element.onmousedown = (event) => event.preventDefault();
  }

  get #ctrlIsDown() {
    return this.#ctrl.ariaPressed === "true";
  }

  /** Ctrl holds for one key. A focus report or a paste is none. */
  modified(text) {
    const arrow = ARROW.exec(text);
    if (!this.#ctrlIsDown || (!arrow && text.length > 1)) return text;
    this.#ctrl.ariaPressed = false;
    if (arrow) return `\x1b[1;5${arrow[1]}`;
    return /[ @-_a-z]/.test(text) ? String.fromCharCode(text.charCodeAt(0) & 0x1f) : text;
  }
}
