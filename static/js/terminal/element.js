// <crab-terminal session="IS-101" live>: one session's terminal. With `replay`, its last screen.
// A `tile` rests while it is out of sight: it is sent nothing, and is redrawn when it comes back.
import { watchSight } from "../sight.js";
import { toast } from "../toasts.js";
import { Type, join, leave, numbers, send } from "./hub.js";
import { KeyRow } from "./keys.js";
import { Backlog } from "./turns.js";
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
  #backlog = new Backlog();
  #joined = false;
  #inSight = true;
  #stopWatching = null;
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
    if (!this.hasAttribute("tile") || this.#stopWatching) return;
    this.#inSight = false;
    this.#stopWatching = watchSight(this, (inSight) => {
      this.#inSight = inSight;
      if (this.#view) this.#follow();
      else this.#resized();
    });
  }

  disconnectedCallback() {
    // A live update may only be moving it.
    queueMicrotask(() => {
      if (this.isConnected) return;
      this.#observer.disconnect();
      this.#stopWatching?.();
      this.#backlog.forget();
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
      this.#subscription = { drawn: 0 };
      this.#unanswered = 0;
      this.#backlog.forget();
      this.#view.reset();
      this.#allowInput(event.canInput);
      this.#sendInput();
    } else if (event.type === "size") {
      // Output that came first was made for the old size, so this waits its turn.
      this.#write(new Uint8Array(), () => {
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
      if (!this.#inSight) this.#follow();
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
    if (!this.#inSight || !this.clientWidth || !this.clientHeight) return;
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
    const keys = new KeyRow(this.terminal);
    this.append(keys.element);
    this.#observer.observe(viewport); // It gives way to the row of keys.
    this.terminal.onData((text) => this.#type(encoder.encode(keys.modified(text))));
    this.terminal.onBinary((text) => this.#type(Uint8Array.from(text, (byte) => byte.charCodeAt(0))));
    this.terminal.textarea.addEventListener("focus", () => this.#claimSize());
    this.#follow();
  }

  async #follow() {
    const live = this.hasAttribute("live");
    if (live && !this.#inSight) {
      this.#rest();
    } else if (live && !this.#joined) {
      this.removeAttribute("resting");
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

  /** What has been typed is delivered first. */
  #rest() {
    if (this.#unsent.length || this.#unanswered) return;
    leave(this.session, this);
    this.#joined = false;
    this.#subscription = null;
    this.#backlog.forget();
    this.toggleAttribute("resting", true);
  }

  #retry(reason) {
    this.#end(reason.charAt(0).toUpperCase() + reason.slice(1));
    if (FOR_GOOD.test(reason)) {
      leave(this.session, this);
      this.#joined = false;
      return;
    }
    setTimeout(() => {
      if (this.#view && this.#joined && this.hasAttribute("live") && !this.#subscription) join(this.session, this);
    }, RETRY_MS);
  }

  #end(note) {
    this.#subscription = null;
    this.#unanswered = 0;
    this.#allowInput(false);
    this.#note.textContent = note;
    this.#presence.replaceChildren();
  }

  #draw(output) {
    const subscription = this.#subscription;
    if (!subscription) return; // It was on its way when the last one ended.
    this.#hasContent = true;
    // Acknowledged only once it is drawn: that is what keeps Ctrl-C quick under a flood.
    this.#write(output, () => this.#acknowledge(subscription, output.length));
  }

  /** In one frame for all that was drawn together, as a program may print a line at a time. */
  #acknowledge(subscription, length) {
    subscription.drawn += length;
    queueMicrotask(() => {
      const { drawn } = subscription;
      subscription.drawn = 0;
      if (drawn && subscription === this.#subscription) send(Type.ACK, this.session, numbers(drawn));
    });
  }

  #write(bytes, drawn) {
    if (this.hasAttribute("tile") && !this.contains(document.activeElement)) {
      this.#backlog.add(bytes.length, () => this.#view.write(bytes, drawn));
    } else {
      this.#backlog.draw();
      this.#view.write(bytes, drawn);
    }
  }

  #allowInput(allowed) {
    this.#canInput = allowed;
    if (!allowed) this.#unsent = [];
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
    while (this.#subscription && this.#unsent.length && this.#unanswered < MOST_UNANSWERED) {
      this.#unanswered += 1;
      send(Type.INPUT, this.session, this.#unsent.shift());
    }
  }

  /** Whoever can type, and last looked, decides the size. */
  #claimSize() {
    if (!this.#canInput || !this.#subscription) return;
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
