// The host's messages that noVNC does not know.
export const Type = { AUDIO: 200, QUALITY: 201, FOLDER: 202, FENCE: 248 };
export const Encoding = {
  POINTER_POSITION: -232,
  H264: 50,
  HEVC: 0x48455631,
  H264_FULL_CHROMA: 0x41343434,
  HEVC_FULL_CHROMA: 0x43343434,
  AUDIO: 0x43414631,
  QUALITY_CONTROL: 0x5143544c,
  FOLDER: 0x46534831,
};

const decoder = new TextDecoder();

/** Every read throws a RangeError if the bytes have not all come. */
class Reader {
  offset = 0;
  #view;

  constructor(bytes) {
    this.#view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  }

  bytes(count) {
    const start = this.#view.byteOffset + this.#advance(count);
    return new Uint8Array(this.#view.buffer.slice(start, start + count));
  }

  u16 = () => this.#view.getUint16(this.#advance(2));
  u32 = () => this.#view.getUint32(this.#advance(4));
  u64 = () => Number(this.#view.getBigUint64(this.#advance(8)));
  data = () => this.bytes(this.u32());
  text = () => decoder.decode(this.bytes(this.u16()));

  #advance(count) {
    if (this.offset + count > this.#view.byteLength) throw new RangeError("Incomplete");
    return (this.offset += count) - count;
  }
}

function audio(read, [kind, , channels]) {
  if (kind === 1) return { kind: "setup", channels, sampleRate: read.u32(), cookie: read.data() };
  if (kind === 2) return { kind: "packet", timeMs: read.u32(), data: read.data() };
  return { kind: "stop" };
}

function folder(read, [kind, second, third]) {
  if (kind === 1) return { offer: { writable: second === 1, name: read.text() } };
  const id = read.u32();
  if (kind === 2) return { id, entries: Array.from({ length: read.u16() }, () => entry(read)) };
  if (kind === 3) return { id, last: third === 1, offset: read.u64(), data: read.data() };
  const text = read.text();
  return kind === 4 ? { id } : { id, error: text };
}

function entry(read) {
  return { name: read.text(), isFolder: read.bytes(4)[0] === 1, size: read.u64(), modified: read.u64() };
}

/** Only answers are ours. noVNC deals with requests. */
function fence(read) {
  return read.u32() >>> 31 ? undefined : { payload: read.bytes(read.bytes(1)[0]) };
}

const PARSERS = { [Type.AUDIO]: audio, [Type.QUALITY]: () => ({}), [Type.FOLDER]: folder, [Type.FENCE]: fence };

/** The next message, or null if it is not whole yet, or undefined if it is noVNC's. */
export function readMessage(socket) {
  const type = socket.rQpeek8();
  if (!PARSERS[type]) return undefined;
  const read = new Reader(socket.rQpeekBytes(socket.rQlen(), false));
  try {
    const message = PARSERS[type](read, read.bytes(4).subarray(1));
    if (message) socket.rQskipBytes(read.offset);
    return message && { type, ...message };
  } catch (error) {
    if (error instanceof RangeError) return null;
    throw error;
  }
}
