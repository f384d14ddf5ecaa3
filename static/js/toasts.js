const NEWS_MS = 4000;
const PROBLEM_MS = 12_000;

const toasts = document.getElementById("toasts");

export function toast(message, { problem = false } = {}) {
  const item = document.createElement("p");
  item.className = problem ? "toast bad" : "toast";
  item.textContent = message.charAt(0).toUpperCase() + message.slice(1);
  toasts.append(item);
  show(item, problem ? PROBLEM_MS : NEWS_MS);
}

function show(item, milliseconds) {
  toasts.hidePopover(); // Showing it anew puts it above an open dialog.
  toasts.showPopover();
  setTimeout(() => item.remove(), milliseconds);
}

for (const item of toasts.children) show(item, NEWS_MS);
