// Django's admin leaves these fields with no name that a screen reader could say.
document.getElementById("searchbar")?.setAttribute("aria-label", "Search");

// Select2 makes its fields once jQuery is ready, which can be after the page has loaded.
window.django?.jQuery?.(() => {
  for (const field of document.querySelectorAll(".select2-search__field")) {
    field.ariaLabel = field.closest(".form-row").querySelector("label").textContent;
  }
});
