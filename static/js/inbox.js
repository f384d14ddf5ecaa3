// What needs the person: a count in the tab's title, a key that goes there, and notifications.
import { toast } from "./toasts.js";

const TOLD = "causes told";
const FETCH_DELAY_MS = 150; // The page itself is refreshed first.

const tally = document.getElementById("inbox-count");
const shown = new Map();
let items = [];
let title = document.title;
let timer = null;

export function setTitle(plain = title) {
  title = plain;
  document.title = items.length ? `(${items.length}) ${title}` : title;
}

export function refreshInbox() {
  timer ??= setTimeout(async () => {
    timer = null;
    const response = await fetch(tally.dataset.source).catch(() => null);
    if (!response?.ok) return;
    ({ items } = await response.json());
    tally.textContent = items.length;
    tally.hidden = !items.length;
    setTitle();
    notify();
  }, FETCH_DELAY_MS);
}

export function jumpToNext() {
  const here = items.findLastIndex((item) => `${location.pathname}/`.startsWith(`${item.url}/`));
  const next = items[(here + 1) % items.length];
  if (next) location.assign(next.url);
  else toast("Nothing needs you.");
}

/** Once for each cause, however many tabs are open, and withdrawn when the cause passes. */
function notify() {
  const told = new Set(JSON.parse(localStorage.getItem(TOLD)));
  const causes = items.map((item) => item.cause);
  localStorage.setItem(TOLD, JSON.stringify(causes));
  for (const [cause, notification] of shown) {
    if (causes.includes(cause)) continue;
    notification.close();
    shown.delete(cause);
  }
  if (window.Notification?.permission !== "granted") return;
  for (const item of items.filter(({ cause }) => !told.has(cause)).slice(0, 5)) {
    if (document.hasFocus() && location.pathname === item.url) continue;
    const notification = new Notification(`${item.kind}: ${item.title}`, { body: item.reason, tag: item.cause });
    notification.onclick = () => {
      focus();
      location.assign(item.url);
    };
    shown.set(item.cause, notification);
  }
}

const permissionButton = document.getElementById("browser-notifications");
if (permissionButton) {
  const describe = (permission) => {
    permissionButton.disabled = permission !== "default";
    permissionButton.textContent = { default: "Turn on", granted: "On" }[permission] ?? "Blocked by the browser";
  };
  describe(window.Notification?.permission);
  permissionButton.onclick = async () => describe(await Notification.requestPermission());
}
