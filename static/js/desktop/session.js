// noVNC's client, extended with Crabfleet's messages. It overrides methods that noVNC keeps
// private, so run the desktop tests after changing the vendored version.
import { encodings as known, encodingName } from "../../vendor/novnc/core/encodings.js";
import RFB from "../../vendor/novnc/core/rfb.js";
import { Encoding, Type, readMessage } from "./messages.js";
import { Video, videoEncodings } from "./video.js";

const FENCE_REQUEST = 1 << 31;
const QUALITIES = ["auto", "sharp", "smooth"];
// For servers without quality control. With no level, a server sends no JPEG.
const JPEG_LEVELS = { auto: [6], sharp: [], smooth: [4] };
const STANDARD = [
  known.encodingTight,
  known.encodingZRLE,
  known.encodingHextile,
  known.encodingRaw,
  known.pseudoEncodingCompressLevel0 + 2,
  known.pseudoEncodingDesktopSize,
  known.pseudoEncodingExtendedDesktopSize,
  known.pseudoEncodingDesktopName,
  known.pseudoEncodingLastRect,
  known.pseudoEncodingFence,
  known.pseudoEncodingContinuousUpdates,
  known.pseudoEncodingExtendedClipboard,
  known.pseudoEncodingVMwareCursor,
  known.pseudoEncodingCursor,
  Encoding.POINTER_POSITION,
];

/** Beside noVNC's events it fires "audio", "folder", "pointer" and "videofailure". */
export class Session extends RFB {
  measured = { bytes: 0, frames: 0, codec: "", latency: null };
  #wishes;
  #video = new Video((error) => this.#videoFailed(error));
  #connected = false;
  #hasQualityControl = false;
  #firstSize = null;
  #drew = false;
  #pingedAt = null;

  /** `wishes` has `quality`, `sound` and `video`. */
  constructor(target, channel, credentials, wishes) {
    super(target, channel, { credentials });
    this.#wishes = { ...wishes };
    this.background = "none";
    this.scaleViewport = true;
    this._decoders[Encoding.H264] = this.#video.decoderFor(Encoding.H264);
    this._decoders[Encoding.HEVC] = this.#video.decoderFor(Encoding.HEVC);
    channel.addEventListener("message", ({ data }) => (this.measured.bytes += data.byteLength));
    this.addEventListener("connect", () => {
      this.#connected = true;
      this.#firstSize = [this._fbWidth, this._fbHeight];
    });
    this.addEventListener("disconnect", () => {
      this.#connected = false;
      this.#video.close();
    });
  }

  get hasUnicodeClipboard() {
    return Object.keys(this._clipboardServerCapabilitiesFormats).length > 0;
  }

  wish(changes) {
    Object.assign(this.#wishes, changes);
    if (!this.#connected) return;
    this._sendEncodings();
    this.#sendQuality();
    // Other servers do not sharpen what they have sent already.
    if (changes.quality === "sharp" && !this.#hasQualityControl) this.#request(false);
  }

  restoreSize() {
    if (!this.#connected || !this._supportsSetDesktopSize) return;
    RFB.messages.setDesktopSize(this._sock, ...this.#firstSize, this._screenID, this._screenFlags);
  }

  send(bytes) {
    this._sock.sQpushBytes(bytes);
    this._sock.flush();
  }

  /** Measures the latency, and keeps proxies from closing a quiet connection. */
  ping() {
    if (!this.#connected || this.#pingedAt !== null) return;
    if (!this._supportsFence) return this.#request(true);
    this.#pingedAt = performance.now();
    RFB.messages.clientFence(this._sock, FENCE_REQUEST, "");
  }

  _sendEncodings() {
    const { quality, sound, video } = this.#wishes;
    RFB.messages.clientEncodings(this._sock, [
      known.encodingCopyRect,
      ...(video ? videoEncodings : []),
      ...STANDARD,
      ...JPEG_LEVELS[quality].map((level) => known.pseudoEncodingQualityLevel0 + level),
      Encoding.QUALITY_CONTROL,
      Encoding.FOLDER,
      ...(sound ? [Encoding.AUDIO] : []),
    ]);
  }

  _normalMsg() {
    const message = this._FBU.rects > 0 ? undefined : readMessage(this._sock);
    if (message === undefined) return super._normalMsg();
    if (message === null) return false;
    if (message.type === Type.QUALITY) {
      this.#hasQualityControl = true;
      this.#sendQuality();
    } else if (message.type === Type.FENCE) {
      this.measured.latency = performance.now() - this.#pingedAt;
      this.#pingedAt = null;
    } else {
      this.#fire(message.type === Type.AUDIO ? "audio" : "folder", message);
    }
    return true;
  }

  _handleDataRect() {
    const { encoding, x, y } = this._FBU;
    if (encoding === Encoding.POINTER_POSITION) {
      this.#fire("pointer", { x, y });
      return true;
    }
    if (!super._handleDataRect()) return false;
    this.#drew = true;
    if (encoding in Video.NAMES) this.measured.codec = this.#video.name;
    else if (encoding !== known.encodingCopyRect) this.measured.codec = encodingName(encoding);
    return true;
  }

  _framebufferUpdate() {
    const done = super._framebufferUpdate();
    if (done && this.#drew) {
      this.#drew = false;
      this.measured.frames += 1;
    }
    return done;
  }

  #sendQuality() {
    const choice = QUALITIES.indexOf(this.#wishes.quality);
    if (this.#hasQualityControl) this.send(Uint8Array.of(Type.QUALITY, choice, 0, 0));
  }

  #request(incremental) {
    RFB.messages.fbUpdateRequest(this._sock, incremental, 0, 0, this._fbWidth, this._fbHeight);
  }

  #videoFailed(error) {
    this.wish({ video: false });
    this.#request(false);
    this.#fire("videofailure", error);
  }

  #fire(name, detail) {
    this.dispatchEvent(new CustomEvent(name, { detail }));
  }
}
