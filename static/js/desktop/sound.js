const CUSHION_SECONDS = 0.08;
const LONGEST_DELAY_SECONDS = 0.4;

export const canPlaySound = "AudioDecoder" in globalThis;

/** Plays the host's AAC. Make one in a click's handler, or the browser keeps it silent. */
export class Speaker {
  #context = new AudioContext({ latencyHint: "interactive" });
  #decoder = null;
  #playsUntil = 0;
  #onFailure;

  constructor(onFailure) {
    this.#onFailure = onFailure;
  }

  receive({ kind, channels, sampleRate, cookie, timeMs, data }) {
    if (kind === "packet") {
      if (this.#decoder?.state !== "configured") return;
      this.#decoder.decode(new EncodedAudioChunk({ type: "key", timestamp: timeMs * 1000, data }));
      return;
    }
    this.#stop();
    if (kind !== "setup") return;
    this.#decoder = new AudioDecoder({ output: (block) => this.#play(block), error: this.#onFailure });
    this.#decoder.configure({ codec: "mp4a.40.2", numberOfChannels: channels, sampleRate, description: cookie });
  }

  close() {
    this.#stop();
    this.#context.close();
  }

  #stop() {
    if (this.#decoder?.state === "configured") this.#decoder.close();
  }

  #play(block) {
    const { numberOfChannels, numberOfFrames: length, sampleRate } = block;
    const buffer = new AudioBuffer({ numberOfChannels, length, sampleRate });
    for (let planeIndex = 0; planeIndex < numberOfChannels; planeIndex++) {
      block.copyTo(buffer.getChannelData(planeIndex), { planeIndex, format: "f32-planar" });
    }
    block.close();
    const now = this.#context.currentTime;
    if (this.#playsUntil > now + LONGEST_DELAY_SECONDS) return; // Skip, to catch up with the picture.
    if (this.#playsUntil <= now) this.#playsUntil = now + CUSHION_SECONDS;
    const source = new AudioBufferSourceNode(this.#context, { buffer });
    source.connect(this.#context.destination);
    source.start(this.#playsUntil);
    this.#playsUntil += buffer.duration;
  }
}
