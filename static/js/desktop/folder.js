// The viewer's side of the shared folder's messages.
import { Type } from "./messages.js";

const Op = { LIST: 1, READ: 2, BEGIN: 3, CHUNK: 4, FINISH: 5, MAKE_FOLDER: 6, ABORT: 7 };
const CHUNK = 256 * 1024;

const encoder = new TextEncoder();

function number(size, value) {
  const view = new DataView(new ArrayBuffer(8));
  view.setBigUint64(0, BigInt(value));
  return new Uint8Array(view.buffer, 8 - size);
}

function text(value) {
  const bytes = encoder.encode(value);
  return [number(2, bytes.length), bytes];
}

export class Folder {
  #session;
  #waiting = new Map();
  #lastId = 0;

  constructor(session) {
    this.#session = session;
    session.addEventListener("folder", ({ detail }) => this.#waiting.get(detail.id)?.(detail));
    session.addEventListener("disconnect", () => {
      this.#session = null;
      for (const answer of this.#waiting.values()) answer({ error: "The connection was lost." });
    });
  }

  async list(path) {
    return (await this.#ask(Op.LIST, text(path))).entries;
  }

  makeFolder(path) {
    return this.#ask(Op.MAKE_FOLDER, text(path));
  }

  /** `progress` is told the bytes so far, and may throw to cancel. */
  async download(path, progress) {
    const parts = [];
    for (let offset = 0; ; ) {
      const { data, last } = await this.#ask(Op.READ, [...text(path), number(8, offset), number(4, CHUNK)]);
      parts.push(new Blob([data]));
      progress((offset += data.length));
      if (last || !data.length) return new Blob(parts, { type: "application/octet-stream" });
    }
  }

  async upload(path, file, progress) {
    const { id } = await this.#ask(Op.BEGIN, [...text(path), number(8, file.size)]);
    try {
      for (let offset = 0; offset < file.size; offset += CHUNK) {
        const data = new Uint8Array(await file.slice(offset, offset + CHUNK).arrayBuffer());
        await this.#ask(Op.CHUNK, [number(4, data.length), data], id);
        progress(offset + data.length);
      }
      await this.#ask(Op.FINISH, [], id);
    } catch (error) {
      await this.#ask(Op.ABORT, [], id);
      throw error;
    }
  }

  async #ask(op, fields, id = ++this.#lastId) {
    if (!this.#session) throw new Error("The connection was lost.");
    const reply = await new Promise((resolve) => {
      this.#waiting.set(id, resolve);
      for (const bytes of [Uint8Array.of(Type.FOLDER, op, 0, 0), number(4, id), ...fields]) this.#session.send(bytes);
    });
    this.#waiting.delete(id);
    if (reply.error) throw new Error(reply.error);
    return reply;
  }
}
