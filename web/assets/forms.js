// Guards the page's buttons. The server also ignores a form that comes twice.

// The second half of a double click may land on the page that the first half has loaded.
addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("form[method=post] button")) event.preventDefault();
});

// A form that the Back button brings back is sent on purpose, so it must not be taken for a repeat.
addEventListener("pageshow", (event) => {
  const nonce = document.querySelector("[name=nonce]");
  if (event.persisted && nonce) nonce.value = crypto.getRandomValues(new Uint32Array(2)).join("");
});
