// Whether a person can see an element: it is not scrolled away or put aside, and its tab is shown.
const LINGER_MS = 300; // So that a glance away costs no reconnection.

/** Calls `changed(inSight)`, starting from out of sight. Returns a function that stops it. */
export function watchSight(element, changed) {
  const watching = new AbortController();
  const { signal } = watching;
  let onScreen = false;
  let inSight = false;
  let timer = null;

  function tell(now) {
    if (now !== inSight) changed((inSight = now));
  }

  function look() {
    clearTimeout(timer);
    // Keys still go to what has the focus, wherever it has been scrolled to.
    if (!document.hidden && (onScreen || element.contains(document.activeElement))) tell(true);
    else timer = setTimeout(tell, LINGER_MS, false);
  }

  const observer = new IntersectionObserver((entries) => {
    onScreen = entries.at(-1).isIntersecting;
    look();
  });
  observer.observe(element);
  document.addEventListener("visibilitychange", look, { signal });
  for (const name of ["focusin", "focusout"]) element.addEventListener(name, look, { signal });

  return () => {
    watching.abort();
    observer.disconnect();
    clearTimeout(timer);
  };
}
