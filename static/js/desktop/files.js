// The panel that browses the shared folder.
import { Folder } from "./folder.js";
import { make } from "./markup.js";

const MOST_ENTRIES = 1024;

function sizeOf(bytes) {
  if (bytes < 1000) return `${bytes} B`;
  return bytes < 1e6 ? `${(bytes / 1e3).toFixed(1)} kB` : `${(bytes / 1e6).toFixed(1)} MB`;
}

export class Files {
  #parts;
  #folder = null;
  #name = "";
  #path = [];
  #transfers = Promise.resolve();
  #cancelled = false;

  constructor(parts) {
    this.#parts = parts;
    parts.upload.onclick = () => parts.picker.click();
    parts.cancel.onclick = () => (this.#cancelled = true);
    parts.picker.onchange = () => {
      for (const file of parts.picker.files) this.#upload(file);
      parts.picker.value = "";
    };
    parts.newFolder.onsubmit = (event) => {
      event.preventDefault();
      const path = this.#pathTo(parts.newFolder.elements.folder.value.trim());
      parts.newFolder.reset();
      this.#attempt(() => this.#folder.makeFolder(path).then(() => this.open()));
    };
  }

  follow(session) {
    const { filesButton, files, changes } = this.#parts;
    this.#folder = new Folder(session);
    session.addEventListener("folder", ({ detail: { offer } }) => {
      if (!offer) return;
      this.#name = offer.name;
      filesButton.hidden = false;
      changes.hidden = !offer.writable;
    });
    session.addEventListener("disconnect", () => {
      if (!files.hidden) filesButton.click();
      filesButton.hidden = true;
    });
  }

  async open(path = this.#path) {
    await this.#attempt(async () => {
      const entries = await this.#folder.list(path.join("/"));
      this.#path = path;
      const crumbs = [this.#name, ...path].map((name, depth) => this.#link(name, () => this.open(path.slice(0, depth))));
      this.#parts.crumbs.replaceChildren(...crumbs.flatMap((crumb) => [crumb, "/"]));
      const rows = entries.sort((a, b) => b.isFolder - a.isFolder).map((entry) => this.#row(entry));
      if (!rows.length) rows.push(make("li", { className: "muted" }, "This folder is empty."));
      if (rows.length === MOST_ENTRIES) rows.push(make("li", { className: "muted" }, "Only the first 1,024 are listed."));
      this.#parts.entries.replaceChildren(...rows);
    });
  }

  #row({ name, isFolder, size }) {
    if (isFolder) return make("li", {}, this.#link(`${name}/`, () => this.open([...this.#path, name])));
    return make("li", {}, this.#link(name, () => this.#download(name, size)), make("span", { className: "totals" }, sizeOf(size)));
  }

  #link(label, onclick) {
    return make("button", { type: "button", className: "clip", onclick }, label);
  }

  #pathTo(name) {
    return [...this.#path, name].join("/");
  }

  #download(name, size) {
    const path = this.#pathTo(name);
    this.#transfer(name, size, async (progress) => {
      const href = URL.createObjectURL(await this.#folder.download(path, progress));
      make("a", { href, download: name }).click();
      URL.revokeObjectURL(href);
    });
  }

  #upload(file) {
    const path = this.#pathTo(file.name);
    this.#transfer(file.name, file.size, async (progress) => {
      await this.#folder.upload(path, file, progress);
      await this.open();
    });
  }

  /** One at a time, as the host requires of uploads. */
  #transfer(name, size, work) {
    const { transfer, transferName, progress, problems } = this.#parts;
    const report = (done) => {
      progress.value = done / (size || 1);
      if (this.#cancelled) throw new Error("Cancelled.");
    };
    problems.replaceChildren();
    this.#transfers = this.#transfers.then(async () => {
      [this.#cancelled, transfer.hidden, transferName.textContent, progress.value] = [false, false, name, 0];
      await this.#attempt(() => work(report), `${name}: `);
      transfer.hidden = true;
    });
  }

  async #attempt(work, prefix = "") {
    try {
      await work();
    } catch (error) {
      this.#parts.problems.append(make("li", {}, prefix + error.message));
    }
  }
}
