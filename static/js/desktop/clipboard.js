const LONGEST = 1024 * 1024;

/** Joins the clipboard panel to a session. */
export function shareClipboard(session, { clipboard: form, clipboardNote: note, screen }) {
  const field = form.elements.text;

  session.addEventListener("clipboard", ({ detail: { text } }) => {
    if (document.activeElement !== field) field.value = text;
    // Only while the person works in it: a desktop that is merely watched may not fill their clipboard.
    if (screen.matches(":focus-within")) navigator.clipboard?.writeText(text).catch(() => {});
  });

  form.onsubmit = (event) => {
    event.preventDefault();
    if (new Blob([field.value.replaceAll("\n", "\r\n")]).size > LONGEST) {
      note.textContent = "Not sent: the clipboard holds 1 MiB at most.";
      return;
    }
    session.clipboardPasteFrom(field.value);
    const isGarbled = !session.hasUnicodeClipboard && /[^\0-\xff]/.test(field.value);
    note.textContent = isGarbled ? "This desktop takes only Latin-1, so other characters became “?”." : "Sent.";
  };
}
