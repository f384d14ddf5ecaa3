// What is typed into a [data-draft] form survives a closed dialog, a reload and a failed send.
const keyOf = (form) => `draft ${form.dataset.draft}`;

export function restoreDrafts() {
  for (const field of document.querySelectorAll("form[data-draft] textarea")) {
    field.value ||= sessionStorage.getItem(keyOf(field.form)) ?? "";
  }
}

export function clearDraft(form) {
  sessionStorage.removeItem(keyOf(form));
  form.reset();
}

addEventListener("input", ({ target }) => {
  if (target.matches("form[data-draft] textarea")) {
    sessionStorage.setItem(keyOf(target.form), target.value);
  }
});
