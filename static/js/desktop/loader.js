// noVNC is some fifty modules, so a page fetches the viewer only once it shows a desktop.
import { refresh } from "../live.js";

async function load() {
  if (!document.querySelector("crab-desktop")) return;
  document.removeEventListener("refreshed", load);
  await import("./element.js");
  refresh(); // For what changed while the element could not yet be told.
}

document.addEventListener("refreshed", load);
load();
