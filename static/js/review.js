// The review page: commenting on a line, and going to a file that may not be loaded yet.
const review = document.getElementById("review");
const NUMBER = "[data-old], [data-new]";
const LINE = '[data-new]:not([data-new=""]), .removed > [data-old], .removed[data-old]'; // One number for each.

function remarkAfter(row, content, kind) {
  const remark = Object.assign(document.createElement("tr"), { className: `remark ${kind}` });
  const cell = Object.assign(remark.insertCell(), { colSpan: row.cells.length });
  cell.append(content);
  row.after(remark);
}

function openComment(cell) {
  const row = cell.parentElement;
  // An unchanged line is known by its place in the new version.
  const place = cell.matches(".removed, .removed > *") ? cell : row.querySelector("[data-new]");
  const line = place.dataset.old || place.dataset.new;
  if (!line) return;
  const form = document.getElementById("comment-form").content.firstElementChild.cloneNode(true);
  const { elements } = form;
  elements.path.value = cell.closest(".file").dataset.path;
  elements.line.value = line;
  elements.removed.value = place.dataset.old ? "true" : "";
  elements.quote.value = (row.matches(".split tr") ? place.nextElementSibling : row.lastElementChild).textContent;
  remarkAfter(row, form, "writing");
  htmx.process(form);
  elements.body.focus();
}

function showDrafts() {
  for (const remark of review.querySelectorAll(".remark.draft")) remark.remove();
  for (const { dataset } of review.querySelectorAll(".drafts [data-path]")) {
    const file = review.querySelector(`.file[data-path="${CSS.escape(dataset.path)}"]`);
    const cell = file?.querySelector(`[data-${dataset.side}="${dataset.line}"]`);
    if (cell) remarkAfter(cell.parentElement, dataset.body, "draft");
  }
  // One stop for the Tab key in each file; the arrow keys do the rest.
  for (const table of review.querySelectorAll(".takes-comments .lines")) {
    const first = table.querySelector(LINE);
    if (first) Object.assign(first, { tabIndex: 0, title: "Comment on this line" });
  }
}

async function showFile(link) {
  const id = link.hash.slice(1);
  if (!document.getElementById(id)) {
    document.querySelector("[id^=diff-]").insertAdjacentHTML("afterbegin", `<div id="${id}"></div>`);
    await htmx.ajax("GET", link.dataset.source, { target: `#${id}`, swap: "outerHTML" });
  }
  document.getElementById(id).scrollIntoView();
}

review.addEventListener("click", (event) => {
  const { target } = event;
  if (target.matches(`.takes-comments :is(${NUMBER})`)) openComment(target);
  if (target.matches("[data-cancels]")) target.closest(".remark").remove();
  if (target.closest(".tree a")) {
    event.preventDefault();
    showFile(target.closest("a"));
  }
});

addEventListener("keydown", (event) => {
  const { key, target } = event;
  const onLine = target.matches(NUMBER);
  if (onLine && key === "Enter") {
    event.preventDefault();
    return openComment(target);
  }
  const step = { ArrowUp: -1, ArrowDown: 1 }[key];
  if (!step || event.altKey || event.ctrlKey || event.metaKey || target.closest("form, dialog")) return;
  const lines = [...review.querySelectorAll(`.takes-comments .file[open] :is(${LINE})`)];
  const next = onLine ? lines[lines.indexOf(target) + step] : lines.find((line) => line.getBoundingClientRect().top > 0);
  if (!next) return;
  event.preventDefault();
  if (!next.hasAttribute("tabindex")) next.tabIndex = -1;
  next.focus();
});

review.addEventListener("done", ({ target }) => setTimeout(() => target.closest(".remark")?.remove()));
review.addEventListener("htmx:afterSettle", showDrafts);
document.addEventListener("refreshed", showDrafts);
