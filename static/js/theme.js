// Runs before the page is drawn, so that the wrong theme never flashes. Admin uses the same key.
document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "auto";

addEventListener("click", (event) => {
  if (!event.target.closest("[data-switch-theme]")) return;
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const showing = root.dataset.theme === "auto" ? system : root.dataset.theme;
  const wanted = showing === "dark" ? "light" : "dark";
  root.dataset.theme = wanted === system ? "auto" : wanted;
  localStorage.setItem("theme", root.dataset.theme);
});
