const QUIET_PING_SECONDS = 20;

/** Fills the panel once a second, for as long as the session lasts. */
export function diagnose(session, transport, parts) {
  let last = { bytes: 0, frames: 0, at: performance.now() };
  let seconds = 0;

  function tick() {
    const now = { ...session.measured, at: performance.now() };
    const perSecond = (name) => ((now[name] - last[name]) * 1000) / (now.at - last.at);
    parts.codec.textContent = now.codec || "None yet";
    parts.frameRate.textContent = Math.round(perSecond("frames"));
    parts.bitRate.textContent = `${((perSecond("bytes") * 8) / 1e6).toFixed(2)} Mbit/s`;
    parts.latency.textContent = now.latency === null ? "Not known" : `${Math.ceil(now.latency)} ms`;
    last = now;
    if (!parts.diagnostics.hidden || seconds++ % QUIET_PING_SECONDS === 0) session.ping();
  }

  parts.transport.textContent = transport;
  const timer = setInterval(tick, 1000);
  session.addEventListener("disconnect", () => clearInterval(timer));
}
