// H.264 and HEVC through WebCodecs. noVNC's own decoder has no HEVC, and freezes after an error.
import { Encoding } from "./messages.js";

const RESET = 1 | 2;
const STALL_MS = 5000;
const H264_FULL_CHROMA_PROFILE = 0xf4;
const HEVC_FULL_CHROMA_FLAG = 4;
// H.264 comes first, because the host encodes it several times faster.
const CODECS = new Map([
  [Encoding.H264, "avc1.640033"],
  [Encoding.H264_FULL_CHROMA, "avc1.f40033"],
  [Encoding.HEVC, "hev1.1.6.L153.B0"],
  [Encoding.HEVC_FULL_CHROMA, "hev1.4.10.L153.9E.08"],
]);

/** What this browser says that it can decode. */
export const videoEncodings = [];
for (const [encoding, codec] of globalThis.VideoDecoder ? CODECS : []) {
  if ((await VideoDecoder.isConfigSupported({ codec })).supported) videoEncodings.push(encoding);
}

/** The profile, constraints and level, from the sequence parameter set of a key frame. */
function h264Profile(data) {
  const at = data.findIndex((byte, i) => (byte & 0x1f) === 7 && data[i - 1] === 1 && !data[i - 2] && !data[i - 3]);
  return [...data.subarray(at + 1, at + 4)];
}

export class Video {
  static NAMES = { [Encoding.H264]: "H.264", [Encoding.HEVC]: "HEVC" };
  name = "";
  #onFailure;
  #decoder = null;
  #pending = [];
  #closed = false;
  #count = 0;

  constructor(onFailure) {
    this.#onFailure = onFailure;
  }

  /** In the shape of one of noVNC's decoders. */
  decoderFor(encoding) {
    const decodeRect = (x, y, width, height, socket, display) => {
      if (socket.rQwait("video header", 8)) return false;
      const [length, flags] = [socket.rQshift32(), socket.rQshift32()];
      if (socket.rQwait("video data", length, 8)) return false;
      const data = socket.rQshiftBytes(length, false);
      if (length && !this.#closed) display.videoFrame(x, y, width, height, this.#decode(encoding, flags, data));
      return true;
    };
    return { decodeRect };
  }

  close() {
    this.#closed = true;
    this.#closeDecoder();
    // noVNC draws in order, so a frame that never came would hold up everything behind it.
    const blank = new OffscreenCanvas(1, 1);
    blank.getContext("2d");
    while (this.#pending.length) this.#deliver(blank.transferToImageBitmap());
  }

  #decode(encoding, flags, data) {
    const slot = { ready: false, timer: setTimeout(() => this.#fail(new Error("it stalled")), STALL_MS) };
    slot.promise = new Promise((resolve) => (slot.resolve = resolve));
    this.#pending.push(slot);
    try {
      const isKey = !this.#decoder || flags & RESET;
      if (isKey) this.#open(encoding, flags, data);
      this.#decoder.decode(new EncodedVideoChunk({ type: isKey ? "key" : "delta", timestamp: this.#count++, data }));
    } catch (error) {
      this.#fail(error);
    }
    return slot;
  }

  #open(encoding, flags, data) {
    let fullChroma = flags & HEVC_FULL_CHROMA_FLAG;
    let codec = CODECS.get(fullChroma ? Encoding.HEVC_FULL_CHROMA : Encoding.HEVC);
    if (encoding === Encoding.H264) {
      const profile = h264Profile(data);
      fullChroma = profile[0] === H264_FULL_CHROMA_PROFILE;
      codec = `avc1.${profile.map((byte) => byte.toString(16).padStart(2, "0")).join("")}`;
    }
    this.name = `${Video.NAMES[encoding]} ${fullChroma ? "4:4:4" : "4:2:0"}`;
    // noVNC starts no update before the last is drawn, so the old decoder has nothing left.
    this.#closeDecoder();
    this.#decoder = new VideoDecoder({ output: (frame) => this.#deliver(frame), error: (error) => this.#fail(error) });
    this.#decoder.configure({ codec, optimizeForLatency: true });
  }

  #closeDecoder() {
    if (this.#decoder && this.#decoder.state !== "closed") this.#decoder.close();
  }

  #deliver(frame) {
    const slot = this.#pending.shift();
    clearTimeout(slot.timer);
    Object.assign(slot, { frame, ready: true }).resolve();
  }

  #fail(error) {
    if (this.#closed) return;
    this.close();
    this.#onFailure(error);
  }
}
