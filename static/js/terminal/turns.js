// Tiles without the focus draw in turns, one to a frame. Twenty drawing at once would make each
// frame, and so each echo in the tile that has the focus, twenty times as slow.
const BYTES_PER_TURN = 64 * 1024;
const TYPING_MS = 1000;
const PAUSE_FOR_TYPIST_MS = 30;

const waiting = new Set();
let turning = false;
let typedAt = -Infinity;

addEventListener("keydown", ({ timeStamp }) => (typedAt = timeStamp), { capture: true });

async function takeTurns() {
  turning = true;
  for (const backlog of waiting) {
    backlog.draw(BYTES_PER_TURN);
    await new Promise(requestAnimationFrame);
    if (performance.now() - typedAt < TYPING_MS) await new Promise((resume) => setTimeout(resume, PAUSE_FOR_TYPIST_MS));
  }
  turning = false;
}

/** What one tile has yet to draw. The keeper's flow control bounds it. */
export class Backlog {
  #pieces = [];

  add(length, draw) {
    this.#pieces.push({ length, draw });
    waiting.add(this);
    if (!turning) takeTurns();
  }

  draw(most = Infinity) {
    let count = 0;
    for (let drawn = 0; count < this.#pieces.length && drawn < most; count++) drawn += this.#pieces[count].length;
    for (const piece of this.#pieces.splice(0, count)) piece.draw();
    waiting.delete(this);
    if (this.#pieces.length) waiting.add(this); // At the back.
  }

  forget() {
    this.#pieces = [];
    waiting.delete(this);
  }
}
