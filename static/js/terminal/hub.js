// One WebSocket carries every terminal on the page. docs/terminal-protocol.md has the frames.
import { keepConnected } from "../socket.js";

export const Type = {
  SUBSCRIBE: 10,
  UNSUBSCRIBE: 11,
  OUTPUT: 20,
  EVENT: 22,
  ERROR: 23,
  INPUT: 30,
  RESIZE: 32,
  CONTROL_GRANTED: 52,
  CONTROL_REVOKED: 53,
  ACK: 62,
};
const MAGIC = 0x5943;
const VERSION = 2;

const encoder = new TextEncoder();
const decoder = new TextDecoder();
const listeners = new Map();
let socket = null;
let started = false;

export function numbers(...values) {
  const view = new DataView(new ArrayBuffer(4 * values.length));
  values.forEach((value, index) => view.setUint32(4 * index, value, true));
  return new Uint8Array(view.buffer);
}

export function send(type, session, payload = new Uint8Array()) {
  const name = encoder.encode(session);
  const frame = new Uint8Array(12 + name.length + payload.length);
  const view = new DataView(frame.buffer);
  view.setUint16(0, MAGIC, true);
  frame.set([VERSION, type], 2);
  view.setUint32(4, name.length, true);
  frame.set(name, 8);
  view.setUint32(8 + name.length, payload.length, true);
  frame.set(payload, 12 + name.length);
  socket?.send(frame);
}

function received(buffer) {
  const view = new DataView(buffer);
  const type = view.getUint8(3);
  const nameLength = view.getUint32(4, true);
  const session = decoder.decode(new Uint8Array(buffer, 8, nameLength));
  const payload = new Uint8Array(buffer, 12 + nameLength);
  listeners.get(session)?.received(type, type === Type.OUTPUT ? payload : JSON.parse(decoder.decode(payload)));
}

/** The listener hears `connected()`, `received(type, content)` and `disconnected()`. */
export function join(session, listener) {
  if (listeners.has(session)) send(Type.UNSUBSCRIBE, session);
  listeners.set(session, listener);
  if (socket) listener.connected();
  if (started) return;
  started = true;
  keepConnected(document.body.dataset.terminalSocket, {
    opened(opened) {
      socket = opened;
      for (const each of listeners.values()) each.connected();
    },
    received,
    closed() {
      socket = null;
      for (const each of listeners.values()) each.disconnected();
    },
  });
}

export function leave(session, listener) {
  if (listeners.get(session) !== listener) return;
  listeners.delete(session);
  send(Type.UNSUBSCRIBE, session);
}
