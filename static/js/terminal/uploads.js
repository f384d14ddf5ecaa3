// A file that is pasted or dropped on a terminal goes into the workspace, and its path is typed.
import { toast } from "../toasts.js";

async function upload(element, files) {
  for (const file of files) {
    const headers = { "Content-Type": file.type, "X-Clipboard-Name": encodeURIComponent(file.name) };
    try {
      const response = await fetch(element.getAttribute("uploads"), { method: "POST", headers, body: file });
      const { path, error } = await response.json();
      if (error) throw new Error(error);
      if (element.hasAttribute("typing")) element.terminal.paste(`${path} `);
      else toast(`Saved as ${path}`);
    } catch ({ message }) {
      toast(`${file.name} was not uploaded: ${message}`, { problem: true });
    }
  }
  element.focus();
}

function take(event) {
  const element = event.target.closest?.("crab-terminal");
  const transfer = event.clipboardData ?? event.dataTransfer;
  if (!element || !transfer.types.includes("Files")) return;
  // Copied cells and rich text come with a picture of themselves, but the text is what is meant.
  if (event.type === "paste" && ["text/plain", "text/html"].every((type) => transfer.types.includes(type))) return;
  event.preventDefault();
  event.stopPropagation();
  if (event.type !== "dragover") upload(element, [...transfer.files]);
}

for (const type of ["paste", "dragover", "drop"]) addEventListener(type, take, { capture: true });

addEventListener("click", ({ target }) => {
  if (!target.closest("[data-uploads]")) return;
  const picker = Object.assign(document.createElement("input"), { type: "file", multiple: true });
  picker.addEventListener("change", () => upload(document.querySelector("crab-terminal"), [...picker.files]));
  picker.click();
});
