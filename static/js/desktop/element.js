// <crab-desktop>: one desktop. Its page needs desktop.css, `img-src data:`, and any direct address
// in `connect-src`.
//
//   relay                     the path or address of a WebSocket that carries RFB
//   direct, certificate-hash  a share's https://address:port/, and its certificate's hash
//   password                  moved to sessionStorage at once; without it, the viewer asks
//   view-only                 sends no input, but enforces nothing: relays.rfb.gate does
//   resizes                   starts with Resize on, except at phone width
//   compact, silent           no toolbar; no Sound button
//   takes-focus               takes the keyboard once connected
//   state                     set by the viewer: connecting, connected, offline or stopped
import { watchSight } from "../sight.js";
import { openDirect, openRelay } from "./channels.js";
import { shareClipboard } from "./clipboard.js";
import { diagnose } from "./diagnostics.js";
import { Files } from "./files.js";
import { build } from "./markup.js";
import { followPointer } from "./pointer.js";
import { Session } from "./session.js";
import { Speaker, canPlaySound } from "./sound.js";

const FIRST_RETRY_MS = 500;
const SLOWEST_RETRY_MS = 10000;
const GIVEN_UP = 4000; // A close code: the server has a reason, and trying again would not help.
const PHONE_WIDTH = 720;
const FULL = /already has \d+ viewers/;
const ADDRESSES = ["relay", "direct", "certificate-hash"];

class CrabDesktop extends HTMLElement {
  static observedAttributes = ["view-only"];

  #parts = null;
  #files = null;
  #session = null;
  #speaker = null;
  #name = "";
  #wishes = { quality: "auto", sound: false, video: true };
  #attempt = null; // A new object for each, so that what an old one reports is dropped.
  #retryMs = FIRST_RETRY_MS;
  #stopWatching = null;

  /** noVNC's client, while there is a connection. */
  get session() {
    return this.#session;
  }

  connectedCallback() {
    if (this.#parts) return;
    this.#parts = build(this);
    this.#files = new Files(this.#parts);
    // A desktop the size of a phone would have no room for its windows.
    if (innerWidth <= PHONE_WIDTH) this.removeAttribute("resizes");
    this.#bindControls();
    if (this.hasAttribute("password")) this.#credentials = { password: this.getAttribute("password") };
    this.removeAttribute("password");
    if (!this.hasAttribute("compact")) this.connect();
    else this.#stopWatching = watchSight(this, (inSight) => (inSight ? this.connect() : this.#rest()));
  }

  disconnectedCallback() {
    // A live update may only be moving it.
    queueMicrotask(() => {
      if (this.isConnected || !this.#parts) return;
      this.#stopWatching?.();
      this.#hangUp();
      this.#setSound(false);
      this.#parts = null;
    });
  }

  attributeChangedCallback() {
    if (!this.#session) return;
    this.#applyAccess();
    if (this.getAttribute("state") === "connected") this.#say(this.#restingNote);
  }

  /** Take the server's latest word on the desktop from a freshly rendered copy. */
  update(fresh) {
    this.toggleAttribute("view-only", fresh.hasAttribute("view-only"));
    const changed = ADDRESSES.filter((name) => (fresh.getAttribute(name) ?? "") !== (this.getAttribute(name) ?? ""));
    for (const name of changed) this.setAttribute(name, fresh.getAttribute(name) ?? "");
    if (changed.length) this.connect();
  }

  focus() {
    this.#session?.focus();
  }

  /** Start over: directly if that can be done, or else through the relay. */
  async connect({ mayGoDirect = true, again = false } = {}) {
    const attempt = this.#hangUp();
    const [relay, direct, hash] = ADDRESSES.map((name) => this.getAttribute(name));
    const credentials = this.#credentials;
    this.#setState("connecting", "Connecting…");
    if (direct && !relay && !credentials.password) return this.#askForPassword();
    const stream = direct && mayGoDirect && credentials.password && (await openDirect(direct, hash));
    if (attempt !== this.#attempt) return stream && stream.close();
    this.#parts.goDirect.hidden = !direct || !relay || Boolean(stream);
    if (stream) this.#start(attempt, stream, credentials);
    else if (relay) this.#start(attempt, openRelay(relay, again), credentials);
    else this.#retry(attempt);
  }

  #start(attempt, channel, credentials) {
    const isDirect = !(channel instanceof WebSocket);
    const session = (this.#session = new Session(this.#parts.screen, channel, credentials, this.#wishes));
    const on = (name, handle, target = session) =>
      target.addEventListener(name, (event) => attempt === this.#attempt && handle(event.detail ?? event));
    let refusal = null;
    let closing = {};

    on("close", (event) => (closing = event), channel);
    on("securityfailure", ({ reason }) => (refusal = reason || "The desktop refused the password."));
    on("credentialsrequired", ({ types }) => {
      this.#hangUp();
      this.#askForPassword({ withUser: types.includes("username") });
    });
    on("connect", () => {
      this.#retryMs = FIRST_RETRY_MS;
      this.#setState("connected", this.#restingNote);
      diagnose(session, isDirect ? "WebTransport, direct" : "WebSocket, relayed", this.#parts);
      if (this.hasAttribute("takes-focus") && document.activeElement === document.body) this.focus();
    });
    on("disconnect", () => {
      this.#session = null;
      // The socket's own event, with the reason, may come just after this one.
      setTimeout(() => {
        if (attempt !== this.#attempt) return;
        if (refusal) this.#refused(refusal, isDirect);
        else if (closing.code === GIVEN_UP) this.#wait(`Not connected: ${closing.reason}. Click the picture to try again.`);
        else if (closing.reason === "viewer replaced") this.#wait("Opened in another window. Click the picture to take it back.");
        else if (isDirect && this.getAttribute("state") === "connecting") this.connect({ mayGoDirect: false });
        else this.#retry(attempt);
      });
    });
    on("desktopname", ({ name }) => {
      this.#name = name;
      this.#say(this.#restingNote);
    });
    on("audio", (message) => this.#play(message));
    on("videofailure", () => {
      this.#wishes.video = false;
      this.#say("Video could not be decoded here, so this uses Tight.");
    });
    this.#files.follow(session);
    shareClipboard(session, this.#parts);
    followPointer(session, this.#parts);
    this.#applyAccess();
  }

  #hangUp() {
    this.#attempt = {};
    this.#session?.disconnect();
    this.#session = null;
    this.#parts.screen.onclick = null;
    return this.#attempt;
  }

  #rest() {
    this.#hangUp();
    this.#setState("stopped", "Resting while out of sight.");
  }

  #retry(attempt) {
    this.#setState("offline", "The desktop cannot be reached. Trying again…");
    setTimeout(() => attempt === this.#attempt && this.connect({ again: true }), this.#retryMs);
    this.#retryMs = Math.min(this.#retryMs * 2, SLOWEST_RETRY_MS);
  }

  /** Trying again by ourselves would take the desktop from the other window, and it from us. */
  #wait(note) {
    this.#setState("stopped", note);
    this.#parts.screen.onclick = () => this.connect();
  }

  #refused(reason, isDirect) {
    const { username, password } = this.#credentials;
    if (!password || FULL.test(reason)) return this.#wait(`${reason} Click the picture to try again.`);
    this.#credentials = null;
    this.#askForPassword({ reason, withUser: Boolean(username) });
    if (isDirect && this.getAttribute("relay")) this.connect();
  }

  #askForPassword({ reason = "", withUser = false } = {}) {
    const { signIn, refusal, userField, stayOnRelay } = this.#parts;
    [signIn.hidden, userField.hidden, refusal.textContent] = [false, !withUser, reason];
    stayOnRelay.hidden = !this.getAttribute("direct") || !this.getAttribute("relay");
    if (!this.#session) this.#setState("stopped", "This desktop needs its password.");
    signIn.elements[withUser ? "username" : "password"].focus();
  }

  get #storageKey() {
    return `desktop:${this.getAttribute("direct") || this.getAttribute("relay")}`;
  }

  get #credentials() {
    return JSON.parse(sessionStorage.getItem(this.#storageKey)) ?? {};
  }

  set #credentials(value) {
    if (value) sessionStorage.setItem(this.#storageKey, JSON.stringify(value));
    else sessionStorage.removeItem(this.#storageKey);
  }

  #bindControls() {
    const { quality, resize, sound, filesButton, goDirect, fullScreen, signIn, screen } = this.#parts;
    quality.onchange = ({ target }) => this.#wish({ quality: target.value });
    resize.ariaPressed = this.hasAttribute("resizes");
    resize.onclick = () => {
      resize.ariaPressed = this.toggleAttribute("resizes");
      if (this.#session) this.#applyAccess();
      if (!this.hasAttribute("resizes")) this.#session?.restoreSize();
    };
    sound.hidden = !canPlaySound || this.hasAttribute("silent");
    sound.onclick = () => this.#setSound(!this.#speaker);
    filesButton.onclick = () => this.#parts.files.hidden || this.#files.open();
    goDirect.onclick = () => this.#askForPassword();
    fullScreen.onclick = () => (document.fullscreenElement ? document.exitFullscreen() : this.requestFullscreen());
    screen.onkeydown = ({ target, key }) => target === screen && key === "Enter" && (screen.click(), this.focus());
    signIn.onreset = () => (signIn.hidden = true);
    signIn.onsubmit = (event) => {
      event.preventDefault();
      const { username, password } = signIn.elements;
      this.#credentials = { username: username.value.trim() || undefined, password: password.value };
      signIn.reset();
      this.connect();
    };
  }

  #applyAccess() {
    const viewOnly = this.hasAttribute("view-only");
    this.#session.viewOnly = this.#parts.resize.disabled = this.#parts.sendText.disabled = viewOnly;
    this.#session.resizeSession = this.hasAttribute("resizes");
  }

  #wish(changes) {
    Object.assign(this.#wishes, changes);
    this.#session?.wish(changes);
  }

  #setSound(on) {
    this.#speaker?.close();
    this.#speaker = on ? new Speaker(() => this.#say("This browser cannot play the desktop's sound.")) : null;
    this.#parts.sound.ariaPressed = on;
    this.#wish({ sound: on });
    if (this.#session) this.#play({ kind: "stop" });
  }

  #play(message) {
    this.#speaker?.receive(message);
    const isMissed = this.#speaker && message.kind === "stop";
    if (message.kind !== "packet") this.#say(isMissed ? "The desktop is not sharing its sound." : this.#restingNote);
  }

  get #restingNote() {
    return this.hasAttribute("view-only") ? "Watching · read-only" : `Connected to ${this.#name}`;
  }

  #setState(state, note) {
    this.setAttribute("state", state);
    this.#say(note);
    this.dispatchEvent(new CustomEvent("desktop-state", { bubbles: true, detail: { state } }));
  }

  #say(note) {
    this.#parts.status.textContent = note;
  }
}

customElements.define("crab-desktop", CrabDesktop);
