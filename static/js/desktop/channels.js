// The two ways to a desktop. noVNC takes either, as something shaped like a WebSocket.
const DIRECT_MS = 2000;
const VERSION = new TextEncoder().encode("RFB 003.008\n");

/** `again` tells the server that no person asked for this attempt, so it wakes no machine. */
export function openRelay(path, again) {
  const url = new URL(path, location.href);
  if (again) url.searchParams.set("again", "1");
  return new WebSocket(url.href.replace(/^http/, "ws"));
}

/** Null if the host cannot be reached in time, or is not the one that the hash names. */
export async function openDirect(url, certificateHash) {
  let transport;
  const timer = setTimeout(() => transport?.close(), DIRECT_MS);
  try {
    const base64 = certificateHash.replaceAll("-", "+").replaceAll("_", "/");
    const value = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
    transport = new WebTransport(url, { serverCertificateHashes: [{ algorithm: "sha-256", value }] });
    transport.closed.catch(() => {});
    await transport.ready;
    return new StreamChannel(transport, await transport.createBidirectionalStream());
  } catch {
    return null;
  } finally {
    clearTimeout(timer);
  }
}

class StreamChannel extends EventTarget {
  binaryType = "arraybuffer";
  protocol = "";
  readyState = WebSocket.OPEN;
  onopen = null;
  onmessage = null;
  onerror = null;
  onclose = null;
  #transport;
  #writer;
  #versionIsNext = true;

  constructor(transport, { readable, writable }) {
    super();
    this.#transport = transport;
    this.#writer = writable.getWriter();
    // The host sees a stream only once it has data, so our version goes ahead of noVNC's.
    this.#write(VERSION);
    this.#read(readable.getReader());
  }

  send(bytes) {
    if (!this.#versionIsNext) return this.#write(bytes.slice());
    this.#versionIsNext = false;
    // The host's answer may be here already, and noVNC looks only when a message comes.
    queueMicrotask(() => this.onmessage({ data: new Uint8Array() }));
  }

  close() {
    this.#transport.close();
  }

  #write(bytes) {
    this.#writer.write(bytes).catch(() => this.close());
  }

  async #read(reader) {
    const next = () => reader.read().catch(() => ({ done: true }));
    for (let piece = await next(); !piece.done; piece = await next()) {
      const event = new MessageEvent("message", { data: piece.value });
      this.dispatchEvent(event);
      this.onmessage(event);
    }
    this.readyState = WebSocket.CLOSED;
    this.onclose?.({});
  }
}
