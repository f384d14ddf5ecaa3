// The terminal grid: how many columns it has, and which pane fills it.
const NARROWEST_PANE = 420;

const grid = document.getElementById("grid");
const options = document.getElementById("grid-options");
let maximised = null;

function layOut() {
  const panes = [...grid.querySelectorAll(".pane")];
  const alone = panes.find((pane) => pane.ariaLabel === maximised);
  for (const pane of panes) pane.style.display = alone && pane !== alone ? "none" : "";
  const fitting = Math.max(1, Math.floor(grid.clientWidth / NARROWEST_PANE));
  const automatic = Math.min(fitting, Math.ceil(Math.sqrt(panes.length)));
  const chosen = fitting > 1 && Number(options.elements.columns.value);
  grid.style.setProperty("--columns", alone || !panes.length ? 1 : chosen || automatic);
}

options.elements.columns.value = localStorage.getItem("grid columns") ?? "";
options.addEventListener("input", () => {
  localStorage.setItem("grid columns", options.elements.columns.value);
  layOut();
});

grid.addEventListener("click", ({ target }) => {
  const session = target.dataset.maximise;
  if (!session) return;
  maximised = maximised === session ? null : session;
  layOut();
  target.closest(".pane").querySelector("crab-terminal, crab-desktop").focus();
});

document.getElementById("full-screen").addEventListener("click", () => {
  if (document.fullscreenElement) document.exitFullscreen();
  else document.getElementById("main").requestFullscreen();
});

layOut();
addEventListener("resize", layOut);
document.addEventListener("refreshed", layOut);
