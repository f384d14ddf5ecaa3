// Plays a recording. Each chapter opens with a picture of the screen, so a seek loads only one.
import { toast } from "../toasts.js";
import { View } from "./view.js";

const LONGEST_PAUSE = 1;

const stage = document.getElementById("replay");
const chapters = JSON.parse(document.getElementById("chapters").textContent);
const { toggle, position, clock, speed, skips } = document.getElementById("player").elements;
const [first, last] = [chapters[0].starts, chapters.at(-1).ends];
const view = new View(stage);
stage.terminal = view.terminal;

let loaded = -1;
let events = [];
let next = 0;
let size = null;
let now = first;
let target = null; // A seek that is waiting its turn.
let playing = false;
let working = false;

const write = (text) => new Promise((drawn) => view.terminal.write(text, drawn));

/** Returns the chapter's opening. */
async function load(index) {
  const response = await fetch(stage.dataset.source + chapters[index].id);
  if (!response.ok) throw new Error("The recording could not be loaded.");
  const [opening, ...rest] = (await response.text()).trimEnd().split("\n").map((line) => JSON.parse(line));
  [loaded, events, next] = [index, rest, 0];
  return opening;
}

async function drawUntil(moment) {
  let text = "";
  for (; ; next += 1) {
    if (next === events.length && chapters[loaded + 1]?.starts <= moment) await load(loaded + 1);
    const [time, kind, data] = events[next] ?? [Infinity];
    if (time > moment) break;
    if (kind === "o") {
      text += data;
    } else {
      await write(text);
      text = "";
      view.show((size = data.split("x").map(Number)));
    }
  }
  await write(text);
  now = moment;
  if (target === null) position.value = now;
  clock.value = `${asClock(now)} / ${asClock(last)}`;
}

async function jump(moment) {
  const [, cols, rows, picture] = await load(Math.max(chapters.findLastIndex(({ starts }) => starts <= moment), 0));
  await write("\x18\x1bc");
  view.show((size = [cols, rows]));
  await write(picture);
  await drawUntil(moment);
}

async function advance() {
  const before = performance.now();
  await new Promise(requestAnimationFrame);
  const upcoming = events[next]?.[0] ?? chapters[loaded + 1]?.starts ?? last;
  const from = skips.checked ? Math.max(now, upcoming - LONGEST_PAUSE) : now;
  const elapsed = Math.min(performance.now() - before, 250) / 1000; // A hidden tab gets no frames.
  await drawUntil(Math.min(from + elapsed * speed.value, last));
  if (now === last && target === null) setPlaying(false);
}

/** The one loop that draws, so that seeks and playback never overlap. */
async function work() {
  if (working) return;
  working = stage.ariaBusy = true;
  try {
    while (playing || target !== null) {
      const moment = target;
      target = null;
      await (moment === null ? advance() : jump(moment));
    }
  } catch (error) {
    setPlaying(false);
    toast(error.message);
  } finally {
    working = stage.ariaBusy = false;
  }
}

function seek(moment) {
  target = moment;
  work();
}

function setPlaying(on) {
  playing = on;
  toggle.textContent = on ? "Pause" : "Play";
}

function asClock(moment) {
  const seconds = Math.floor(moment - first);
  const twoDigits = (count) => String(Math.floor(count) % 60).padStart(2, "0");
  return `${Math.floor(seconds / 3600)}:${twoDigits(seconds / 60)}:${twoDigits(seconds)}`;
}

Object.assign(position, { min: first, max: last });
position.oninput = () => seek(position.valueAsNumber);
toggle.onclick = () => {
  setPlaying(!playing);
  if (playing && now >= last) seek(first);
  work();
};
new ResizeObserver(() => size && view.show(size)).observe(stage);
setPlaying(!stage.dataset.moment);
seek(Number(stage.dataset.moment || first));
