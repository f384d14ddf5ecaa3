// Live pages. When the server says that something on this page has changed, the page fetches
// itself again and morphs each [data-live] region, leaving focus, scroll and typing alone.
import { Idiomorph } from "../vendor/idiomorph/idiomorph.esm.js";
import { refreshInbox, setTitle } from "./inbox.js";
import { keepConnected } from "./socket.js";

const OUTPUT_DELAY_MS = 1000; // Terminals' last lines change all the time, and are never urgent.
const RELOAD_DELAY_MS = 400; // If this page did the deleting, its own reply leads elsewhere.
const CLOCK_MS = 60_000; // Keeps "5m ago" true.

const prefixes = document.body.dataset.topics.split(" ").filter(Boolean);
const offline = document.getElementById("offline");
let stale = false;
let refreshing = false;
let held = false;
let outputTimer = null;
let reloadTimer = null;

const callbacks = {
  beforeNodeMorphed(shown, fresh) {
    if (shown.id === fresh.id && shown.hasAttribute?.("data-keep")) return false;
    if (!shown.hasAttribute?.("data-keep-children")) return true;
    shown.update?.(fresh); // Its script may still be loading.
    return false;
  },
  beforeAttributeUpdated(name, element) {
    const setByPerson = name === "open" || name === "style";
    return !setByPerson && !(name === "class" && element.matches(".htmx-request"));
  },
};

export async function refresh() {
  stale = true;
  if (refreshing) return;
  refreshing = true;
  try {
    while (stale && !held && !document.hidden) {
      stale = false;
      await morphPage();
    }
  } catch {
    // The server is away. The socket's return brings another refresh.
  } finally {
    refreshing = false;
  }
}

/** Keep the page still, as during a drag. */
export function hold(still) {
  held = still;
  if (stale) refresh();
}

async function morphPage() {
  const regions = document.querySelectorAll("[data-live]");
  if (!regions.length) return;
  const response = await fetch(location.href);
  // Signed out, or no longer allowed to see this: the real page says which.
  const gone = response.redirected || response.status === 403 || response.status === 404;
  if (gone) reloadTimer ??= setTimeout(() => location.reload(), RELOAD_DELAY_MS);
  if (!response.ok || response.redirected) return;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (held) {
    stale = true;
    return;
  }
  const focused = document.activeElement;
  for (const region of regions) {
    Idiomorph.morph(region, page.getElementById(region.id), { callbacks });
    htmx.process(region);
  }
  if (focused.id && document.activeElement === document.body) {
    document.getElementById(focused.id)?.focus({ preventScroll: true });
  }
  setTitle(page.title);
  document.dispatchEvent(new Event("refreshed"));
}

function concernsPage(topic) {
  return prefixes.some((prefix) => (prefix.endsWith("-") ? topic.startsWith(prefix) : topic === prefix));
}

keepConnected(document.body.dataset.liveSocket, {
  opened() {
    offline.hidden = true;
    refresh(); // For whatever happened while there was no socket.
    refreshInbox();
  },
  received(message) {
    const news = JSON.parse(message);
    if (news.some((topic) => topic !== "output")) refreshInbox();
    const topics = news.filter(concernsPage);
    if (topics.some((topic) => topic !== "output")) {
      refresh();
    } else if (topics.length) {
      outputTimer ??= setTimeout(() => {
        outputTimer = null;
        refresh();
      }, OUTPUT_DELAY_MS);
    }
  },
  closed() {
    offline.hidden = false;
    refresh(); // A socket cannot say that it was refused for want of a sign-in; a fetch can.
  },
});

document.addEventListener("visibilitychange", () => stale && refresh());
setInterval(refresh, CLOCK_MS);
addEventListener("beforeunload", () => {
  clearTimeout(reloadTimer);
  reloadTimer = 0;
});
addEventListener("pageshow", () => (reloadTimer = null));
