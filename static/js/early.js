// A page shows before its scripts have run. A click in that moment is kept, and made again.
{
  let pressed = null;
  const keep = (event) => {
    const control = event.target.closest("[hx-post] button, button[hx-post], [hx-get]");
    if (!control) return;
    event.preventDefault();
    pressed = control;
  };
  addEventListener("click", keep, { capture: true });
  addEventListener("DOMContentLoaded", () => {
    removeEventListener("click", keep, { capture: true });
    pressed?.click();
  });
}
