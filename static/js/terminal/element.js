// <crab-terminal session="IS-101" live>: one session's terminal. With `replay`, its last screen.
import { toast } from "../toasts.js";
import { Type, join, leave, numbers, send } from "./hub.js";
import "./uploads.js";
import { View } from "./view.js";

const FLAGS = 1 | 4 | 8 | 16; // Output, events, acknowledgements, and size and presence.
const INPUT_PIECE = 64 * 1024;
const MOST_UNANSWERED = 8;
const RETRY_MS = 1500;
const FOR_GOOD = /revoked|not found|^session (is|does)/;
const READ_ONLY = "Watching · read-only";
const RUNNER_NOTES = {
  runner_waiting: "Waiting for the runner…",
  runner_disconnected: "The runner has disconnected",
  runner_connected: "",
};

const encoder = new TextEncoder();

class CrabTerminal extends HTMLElement {
  #view = null;
  #note = null;
  #presence = null;
  #observer = new ResizeObserver(() => this.#resized());
  #joined = false;
  #subscription = null; // A new object for each one, so that late acknowledgements are dropped.
  #canInput = false;
  #sharedSize = null; // The size that the program is drawing for, when it matters.
  #hasContent = false;
  #focusWhenAllowed = false;
  #unsent = [];
  #unanswered = 0;

  get session() {
    return this.getAttribute("session");
  }

  /** The xterm.js terminal, once there is one. */
  get terminal() {
    return this.#view?.terminal;
  }

  connectedCallback() {
    this.#focusWhenAllowed ||= this.hasAttribute("takes-focus");
    this.#observer.observe(this);
  }

  disconnectedCallback() {
    // A live update may only be moving it.
    queueMicrotask(() => {
      if (this.isConnected) return;
      this.#observer.disconnect();
      leave(this.session, this);
      this.#view?.terminal.dispose();
      this.#view = null;
    });
  }

  /** Take the server's latest word on the session from a freshly rendered copy. */
  update(fresh) {
    this.toggleAttribute("live", fresh.hasAttribute("live"));
    if (fresh.hasAttribute("replay")) this.setAttribute("replay", fresh.getAttribute("replay"));
    if (this.#view) this.#follow();
  }

  focus() {
    if (this.#canInput) this.terminal.focus();
    else this.#focusWhenAllowed = true;
  }

  connected() {
    send(Type.SUBSCRIBE, this.session, numbers(FLAGS, 0, 0, ...this.#view.naturalSize()));
  }

  disconnected() {
    this.#end("Reconnecting…");
  }

  received(type, content) {
    if (type === Type.OUTPUT) this.#draw(content);
    else if (type === Type.EVENT) this.#handle(content);
    else if (type === Type.ERROR) this.#retry(content.error);
    else if (type === Type.CONTROL_GRANTED || type === Type.CONTROL_REVOKED) {
      this.#allowInput(content.canInput);
      this.#claimSize();
    }
  }

  #handle(event) {
    if (event.type === "subscribed") {
      this.#subscription = {};
      this.#view.reset();
      this.#allowInput(event.canInput);
    } else if (event.type === "size") {
      // Output that came first was made for the old size, so this waits its turn.
      this.terminal.write("", () => {
        this.#sharedSize = event.cols && [event.cols, event.rows];
        this.#layOut();
      });
    } else if (event.type === "presence") {
      this.#showPresence(event);
    } else if (event.type in RUNNER_NOTES) {
      this.#note.textContent = RUNNER_NOTES[event.type] || (this.#canInput ? "" : READ_ONLY);
    } else if (event.type === "closed") {
      this.#retry(event.reason);
    } else if (event.type.startsWith("input-")) {
      const verdict = event.type === "input-rejected" ? "was not" : "may not have been";
      if (event.error) toast(`Input ${verdict} delivered: ${event.error}`, { problem: true });
      this.#unanswered -= 1;
      this.#sendInput();
    }
  }

  /** Alone, there is nothing to say. */
  #showPresence({ people, guests }) {
    const labels = people.map(({ name, typing }) => [typing ? `${name} is typing` : name, typing]);
    if (guests) labels.push([`${guests} by link`, false]);
    const chips = labels.map(([textContent, typing]) =>
      Object.assign(document.createElement("li"), { textContent, className: typing ? "is-typing" : "" }),
    );
    this.#presence.replaceChildren(...(chips.length > 1 ? chips : []));
  }

  #resized() {
    if (!this.clientWidth || !this.clientHeight) return;
    if (!this.#view) this.#create();
    this.#claimSize();
    this.#layOut();
  }

  #create() {
    const viewport = Object.assign(document.createElement("div"), { className: "terminal-viewport" });
    this.#note = Object.assign(document.createElement("p"), { className: "terminal-note", role: "status" });
    this.#presence = Object.assign(document.createElement("ul"), { ariaLabel: "Watching now" });
    const corner = Object.assign(document.createElement("div"), { className: "terminal-corner" });
    corner.append(this.#presence, this.#note);
    this.replaceChildren(viewport, corner);
    this.#view = new View(viewport);
    this.terminal.onData((text) => this.#type(encoder.encode(text)));
    this.terminal.onBinary((text) => this.#type(Uint8Array.from(text, (byte) => byte.charCodeAt(0))));
    this.terminal.textarea.addEventListener("focus", () => this.#claimSize());
    this.#follow();
  }

  async #follow() {
    const live = this.hasAttribute("live");
    if (live && !this.#joined) {
      this.#joined = true;
      join(this.session, this);
    } else if (this.hasAttribute("replay")) {
      leave(this.session, this);
      this.#end("Ended");
      if (this.#hasContent) return;
      this.#hasContent = true;
      const response = await fetch(this.getAttribute("replay"));
      if (response.ok) this.#view?.write(new Uint8Array(await response.arrayBuffer()));
    } else if (!this.#joined) {
      this.#note.textContent = "Preparing the sandbox…";
    }
  }

  #retry(reason) {
    this.#end(reason.charAt(0).toUpperCase() + reason.slice(1));
    if (FOR_GOOD.test(reason)) {
      leave(this.session, this);
      this.#joined = false;
      return;
    }
    setTimeout(() => {
      if (this.#view && this.hasAttribute("live") && !this.#subscription) join(this.session, this);
    }, RETRY_MS);
  }

  #end(note) {
    this.#subscription = null;
    this.#unsent = [];
    this.#unanswered = 0;
    this.#allowInput(false);
    this.#note.textContent = note;
    this.#presence.replaceChildren();
  }

  #draw(output) {
    const subscription = this.#subscription;
    this.#hasContent = true;
    // Acknowledged only once it is drawn: that is what keeps Ctrl-C quick under a flood.
    this.#view.write(output, () => {
      if (subscription === this.#subscription) send(Type.ACK, this.session, numbers(output.length));
    });
  }

  #allowInput(allowed) {
    this.#canInput = allowed;
    this.terminal.options.disableStdin = !allowed;
    this.toggleAttribute("typing", allowed);
    this.#note.textContent = allowed ? "" : READ_ONLY;
    if (allowed && this.#focusWhenAllowed) {
      this.#focusWhenAllowed = false;
      if (!document.activeElement.matches("input, textarea")) this.terminal.focus();
    }
  }

  #type(bytes) {
    for (let start = 0; start < bytes.length; start += INPUT_PIECE) {
      this.#unsent.push(bytes.subarray(start, start + INPUT_PIECE));
    }
    this.#sendInput();
  }

  #sendInput() {
    while (this.#canInput && this.#unsent.length && this.#unanswered < MOST_UNANSWERED) {
      this.#unanswered += 1;
      send(Type.INPUT, this.session, this.#unsent.shift());
    }
  }

  /** Whoever can type, and last looked, decides the size. */
  #claimSize() {
    if (!this.#canInput) return;
    const size = this.#view.naturalSize();
    if (String(size) !== String(this.#sharedSize)) send(Type.RESIZE, this.session, numbers(...size));
    this.#layOut();
  }

  #layOut() {
    if (this.clientWidth) this.#view?.show(this.#sharedSize ?? this.#view.naturalSize());
  }
}

customElements.define("crab-terminal", CrabTerminal);

addEventListener("click", ({ target }) => {
  if (target.closest("[data-focuses-terminal]")) document.querySelector("crab-terminal")?.focus();
});
