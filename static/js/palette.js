// The command palette. Its pages and actions are this page's own controls, so it offers just what
// this person may do here. The server adds cards, sessions and docs.
const SEARCH_DELAY_MS = 80;
const CONTROLS = {
  "Go to": ".top nav a, #account a",
  "On this page": "main :is(.actions, .toolbar) .button",
  Actions: ".top-actions .button, #account button",
};

const palette = document.getElementById("palette");
const input = palette.querySelector("input");
const list = document.getElementById("palette-options");
const [fromPage, fromServer] = list.children;
const note = palette.querySelector("[role=status]");
const controlOf = new WeakMap();
let searching = null;
let searched = null;

const options = () => [...list.querySelectorAll("[role=option]")];
const chosen = () => list.querySelector("[aria-selected=true]");
const nameOf = (control) => control.firstChild.textContent.trim();

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export function openPalette() {
  if (palette.open) return palette.close();
  if (document.querySelector("dialog[open]")) return; // What is behind a dialog cannot be acted on.
  input.value = "";
  palette.showModal();
  search();
}

function optionFor(control) {
  const { key } = control.dataset;
  const parts = [make("span", { className: "clip" }, nameOf(control)), key ? make("kbd", {}, key) : ""];
  const option = make("div", { role: "option" }, ...parts);
  controlOf.set(option, control);
  return option;
}

function groupsOnPage(words) {
  return Object.entries(CONTROLS).flatMap(([name, selector]) => {
    const controls = [...document.querySelectorAll(selector)].filter(
      (control) => !control.disabled && words.every((word) => nameOf(control).toLowerCase().includes(word)),
    );
    const heading = make("h3", { ariaHidden: true }, name);
    return controls.length ? make("div", { role: "group", ariaLabel: name }, heading, ...controls.map(optionFor)) : [];
  });
}

function search() {
  fromPage.replaceChildren(...groupsOnPage(input.value.toLowerCase().split(/\s+/)));
  fromServer.replaceChildren();
  note.textContent = "";
  choose(options()[0]);
  searching?.abort();
  searching = new AbortController();
  searched = askServer(searching.signal);
}

async function askServer(signal) {
  await new Promise((resolve) => setTimeout(resolve, SEARCH_DELAY_MS));
  try {
    const address = `${palette.dataset.source}?${new URLSearchParams({ q: input.value })}`;
    const response = await fetch(address, { signal, redirect: "error" });
    if (!response.ok) throw new Error(response.statusText);
    fromServer.innerHTML = await response.text();
    choose(chosen() ?? options()[0]);
    if (!chosen()) note.textContent = "Nothing matches. Try a title, a repo, or an id such as CY-101.";
  } catch {
    if (!signal.aborted) note.textContent = "Cards and sessions cannot be searched just now.";
  }
}

function choose(wanted) {
  options().forEach((option, index) => Object.assign(option, { id: `option-${index}`, ariaSelected: option === wanted }));
  input.setAttribute("aria-activedescendant", wanted?.id ?? "");
  input.ariaExpanded = Boolean(wanted);
  wanted?.scrollIntoView({ block: "nearest" });
}

function run(option) {
  if (!option || !palette.open) return;
  palette.close();
  const control = controlOf.get(option);
  if (!control) location.assign(option.dataset.url);
  else if (control.isConnected) control.click(); // A live update may have withdrawn it.
}

input.addEventListener("input", search);
input.addEventListener("keydown", async (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (event.isComposing || (!step && event.key !== "Enter")) return;
  event.preventDefault();
  if (step) {
    const all = options();
    return choose(all.at((all.indexOf(chosen()) + step) % all.length));
  }
  if (!chosen()) await searched; // A quick typist is ahead of the server.
  run(chosen());
});

list.addEventListener("pointermove", ({ target }) => {
  const option = target.closest("[role=option]");
  if (option && option !== chosen()) choose(option);
});
palette.addEventListener("click", ({ target }) => {
  if (target === palette) palette.close(); // Its backdrop.
  else run(target.closest("[role=option]"));
});
document.getElementById("open-palette").addEventListener("click", openPalette);
if (/Mac|iP/.test(navigator.platform)) document.querySelector("#open-palette kbd").textContent = "⌘K";
