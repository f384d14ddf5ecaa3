// What every page does: dialogs, the results of actions, and keyboard shortcuts.
import { clearDraft, restoreDrafts } from "./drafts.js";
import { jumpToNext } from "./inbox.js";
import { refresh } from "./live.js";
import { openPalette } from "./palette.js";
import { toast } from "./toasts.js";

const dialog = document.getElementById("dialog");

addEventListener("htmx:afterSwap", ({ detail }) => {
  if (detail.target !== dialog) return;
  restoreDrafts();
  if (!dialog.open) dialog.showModal();
});

addEventListener("htmx:beforeOnLoad", ({ detail: { elt, xhr } }) => {
  // A request that needs a sign-in is answered with the sign-in page, which is no fragment.
  if (new URL(xhr.responseURL).searchParams.has("next")) location.reload();
  const taken = xhr.status === 204 || xhr.getResponseHeader("HX-Redirect");
  if (taken && elt.matches("form[data-draft]")) clearDraft(elt);
});

addEventListener("done", ({ detail, target }) => {
  if (dialog.contains(target)) dialog.close();
  if (detail.message) toast(detail.message);
  refresh();
});

addEventListener("htmx:responseError", ({ detail: { xhr } }) => {
  const explained = xhr.getResponseHeader("Content-Type")?.includes("json");
  const message = explained ? JSON.parse(xhr.responseText).error : `${xhr.status}: ${xhr.statusText}`;
  toast(message, { problem: true });
  refresh();
});

addEventListener("htmx:sendError", () => {
  toast("The server cannot be reached. What you typed is still here.", { problem: true });
});

// A menu that asks before it acts goes back to the truth when the answer is no.
addEventListener("change", ({ target }) => target.matches("select[hx-confirm]") && refresh());

addEventListener("click", ({ target }) => {
  const opener = target.closest("[data-opens]");
  if (opener) document.getElementById(opener.dataset.opens).showModal();
});

addEventListener("click", async ({ target }) => {
  if (!target.dataset.copies) return;
  await navigator.clipboard.writeText(document.getElementById(target.dataset.copies).value);
  toast("Copied.");
});

addEventListener("paste", ({ clipboardData, target }) => {
  const picker = target.form?.querySelector("input[type=file]");
  if (!picker || !clipboardData.files.length) return;
  const chosen = new DataTransfer();
  for (const file of [...picker.files, ...clipboardData.files]) chosen.items.add(file);
  picker.files = chosen.files;
});

addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (target.closest("crab-terminal, .desktop-screen")) return; // Every key is the program's.
  const modified = event.ctrlKey || event.metaKey;
  if (key?.toLowerCase() === "k" && modified && !event.shiftKey && !event.altKey) {
    event.preventDefault();
    openPalette();
    return;
  }
  if (key === "Enter" && modified && target.form) {
    target.form.requestSubmit(target.form.querySelector("button"));
    return;
  }
  if (modified || event.altKey || target.closest("input:not([type=radio]), textarea, select, dialog")) return;
  if (key === "j") jumpToNext();
  const control = document.querySelector(`[data-key="${CSS.escape(key)}"]`);
  if (!control) return;
  event.preventDefault();
  if (control.matches("input, textarea")) control.focus();
  else control.click();
});

restoreDrafts();
