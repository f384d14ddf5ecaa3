const MARKUP = `
<div class="desktop-bar">
  <p class="clip muted" role="status" data-part="status"></p>
  <form class="segments" role="radiogroup" aria-label="Quality" data-part="quality">
    <label><input type="radio" name="quality" value="auto" checked>Auto</label>
    <label><input type="radio" name="quality" value="sharp">Sharp</label>
    <label><input type="radio" name="quality" value="smooth">Smooth</label>
  </form>
  <button class="button small quiet" aria-pressed="false" data-part="resize"
    title="Ask the desktop to take this window's size">Resize</button>
  <button class="button small quiet" aria-pressed="false" data-part="sound">Sound</button>
  <button class="button small quiet" aria-expanded="false" data-panel="clipboard">Clipboard</button>
  <button class="button small quiet" aria-expanded="false" data-panel="files" data-part="filesButton" hidden>Files</button>
  <button class="button small quiet" aria-expanded="false" data-panel="diagnostics">Diagnostics</button>
  <button class="button small quiet" data-part="goDirect" hidden>Connect directly</button>
  <button class="button small quiet" data-part="fullScreen">Full screen</button>
</div>
<div class="desktop-stage">
  <div class="desktop-screen" data-part="screen" tabindex="0" role="application" aria-label="Desktop"></div>
  <div class="desktop-pointer" data-part="pointer" hidden></div>
  <form class="desktop-panel desktop-sign-in form" data-part="signIn" hidden>
    <label class="field" data-part="userField"><span>User name</span><input name="username" autocomplete="off"></label>
    <label class="field"><span>The desktop's password</span><input name="password" type="password" autocomplete="off" required></label>
    <p class="problem" role="alert" data-part="refusal"></p>
    <div class="form-actions">
      <button class="button primary">Connect</button>
      <button class="button quiet" type="reset" data-part="stayOnRelay">Cancel</button>
    </div>
  </form>
  <form class="desktop-panel form" data-part="clipboard" hidden>
    <label class="field"><span>The desktop's clipboard</span><textarea name="text" rows="5"></textarea></label>
    <div class="form-actions"><button class="button small" data-part="sendText">Send to the desktop</button></div>
    <p class="muted" role="status" data-part="clipboardNote"></p>
  </form>
  <section class="desktop-panel desktop-files" aria-label="Shared folder" data-part="files" hidden>
    <nav aria-label="Path" data-part="crumbs"></nav>
    <ul data-part="entries"></ul>
    <div class="desktop-row" data-part="transfer" hidden>
      <span class="clip" data-part="transferName"></span><progress data-part="progress"></progress>
      <button class="button small" data-part="cancel">Cancel</button>
    </div>
    <ul class="problem" role="alert" data-part="problems"></ul>
    <div class="desktop-row" data-part="changes">
      <form class="desktop-row" data-part="newFolder">
        <input name="folder" aria-label="New folder" placeholder="New folder" required>
        <button class="button">Add</button>
      </form>
      <button class="button" data-part="upload">Upload</button>
      <input type="file" multiple data-part="picker" hidden>
    </div>
  </section>
  <dl class="desktop-panel facts" aria-label="Diagnostics" data-part="diagnostics" hidden>
    <dt>Transport</dt><dd data-part="transport"></dd>
    <dt>Codec</dt><dd data-part="codec"></dd>
    <dt>Frames per second</dt><dd data-part="frameRate"></dd>
    <dt>Bit rate</dt><dd data-part="bitRate"></dd>
    <dt>Latency</dt><dd data-part="latency"></dd>
  </dl>
</div>`;

/** Fills the element, and returns its parts by name. One panel is open at a time. */
export function build(element) {
  element.innerHTML = MARKUP;
  const parts = Object.fromEntries([...element.querySelectorAll("[data-part]")].map((part) => [part.dataset.part, part]));
  const openers = element.querySelectorAll("[data-panel]");
  for (const opener of openers) {
    opener.addEventListener("click", () => {
      for (const each of openers) {
        const panel = parts[each.dataset.panel];
        panel.hidden = each !== opener || !panel.hidden;
        each.ariaExpanded = !panel.hidden;
      }
    });
  }
  return parts;
}

export function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}
