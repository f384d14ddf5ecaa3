// The board: filtering, and moving cards by drag or by key.
import { hold, refresh } from "./live.js";

const board = document.getElementById("board");
const filter = document.getElementById("board-filter");
let dragged = null;

filter.addEventListener("submit", (event) => event.preventDefault());
filter.addEventListener("input", () => {
  const wanted = [...new FormData(filter)].filter(([name, value]) => value && `${name}=${value}` !== "filter=all");
  history.replaceState(null, "", wanted.length ? `?${new URLSearchParams(wanted)}` : location.pathname);
  refresh();
});

function warningFor(tile, lane) {
  const { card, atWork, hasChanges } = tile.dataset;
  if (atWork !== undefined) return `Stop the agent on ${card}? Its work so far is kept.`;
  if (hasChanges !== undefined && lane === "Running") {
    return `Start ${card} afresh, without its present changes? To build on them, send a follow-up instead.`;
  }
  return null;
}

function move(tile, lane) {
  if (!lane || lane.contains(tile) || !tile.draggable) return;
  const warning = warningFor(tile, lane.dataset.lane);
  if (warning && !confirm(warning)) return;
  const values = { action: "move", lane: lane.dataset.lane };
  htmx.ajax("POST", tile.dataset.actions, { source: tile, values, swap: "none" });
}

function markDropTarget(target) {
  for (const lane of board.children) lane.classList.toggle("drop-target", lane === target);
}

board.addEventListener("dragstart", (event) => {
  dragged = event.target.closest?.(".tile");
  if (!dragged) return;
  event.dataTransfer.setData("text/plain", dragged.dataset.card);
  event.dataTransfer.effectAllowed = "move";
  hold(true);
});
board.addEventListener("dragover", (event) => {
  if (!dragged) return;
  event.preventDefault();
  markDropTarget(event.target.closest(".lane"));
});
board.addEventListener("drop", (event) => {
  event.preventDefault();
  if (dragged) move(dragged, event.target.closest(".lane"));
});
board.addEventListener("dragend", () => {
  dragged = null;
  markDropTarget(null);
  hold(false);
});

const STEPS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const tilesIn = (lane) => [...lane.querySelectorAll(".tile")];
const choose = (tile) => tile?.querySelector("h3 a").focus();

addEventListener("keydown", (event) => {
  const step = STEPS[event.key];
  if (!step || event.altKey || event.metaKey || event.ctrlKey || event.target.closest("dialog")) return;
  if (event.target.closest("form") && !(event.key === "ArrowDown" && event.target.type === "search")) return;
  event.preventDefault();
  const tile = event.target.closest(".tile");
  if (!tile) {
    choose(board.querySelector("#lane-human-review .tile") ?? board.querySelector(".tile"));
    return;
  }
  const [across, down] = step;
  const lanes = [...board.children];
  const column = lanes.indexOf(tile.closest(".lane"));
  const row = tilesIn(lanes[column]).indexOf(tile);
  if (down) {
    choose(tilesIn(lanes[column])[row + down]);
  } else if (event.shiftKey) {
    move(tile, lanes[column + across]);
  } else {
    const ahead = across > 0 ? lanes.slice(column + 1) : lanes.slice(0, column).reverse();
    const tiles = ahead.map(tilesIn).find((each) => each.length) ?? [];
    choose(tiles[row] ?? tiles.at(-1));
  }
});
