// The sign-in link carries its token after the "#", which browsers never send to a server.
function signInFromLink() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return;
  history.replaceState(null, "", location.pathname + location.search);
  const form = document.getElementById("bootstrap");
  form.elements.token.value = token;
  form.submit();
}

signInFromLink();
addEventListener("hashchange", signInFromLink);
