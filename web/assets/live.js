// Keeps a page fresh: fetches it again, and brings the parts marked `data-live` up to date.

const offline = document.getElementById("offline");
let isPressed = false;
// A link that changed between press and release would lead somewhere else.
addEventListener("pointerdown", () => (isPressed = true));
for (const end of ["pointerup", "pointercancel", "contextmenu"]) addEventListener(end, () => (isPressed = false));

/** Changes only the nodes that differ, so that the rest keep their focus, selection and scrolling. */
function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeName !== fresh.nodeName || !(old instanceof Element)) return old.replaceWith(fresh);
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) old.setAttribute(name, value);
  const oldChildren = [...old.childNodes];
  const freshChildren = [...fresh.childNodes];
  freshChildren.forEach((child, place) => (oldChildren[place] ? patch(oldChildren[place], child) : old.append(child)));
  for (const child of oldChildren.slice(freshChildren.length)) child.remove();
}

/** What a control does, by which it is found again when rows have moved. */
const purposeOf = (control) => control.id || control.getAttribute("href");

function update(part, fresh) {
  const purpose = part.contains(document.activeElement) && purposeOf(document.activeElement);
  patch(part, fresh);
  if (!purpose || purposeOf(document.activeElement) === purpose) return;
  const moved = [...part.querySelectorAll("a, button")].find((control) => purposeOf(control) === purpose);
  moved?.focus({ preventScroll: true });
}

/** Returns the seconds until the next refresh, if there is to be one. */
async function refresh(seconds) {
  const response = await fetch(location.href);
  // The viewer is signed out, or what the page shows has been deleted.
  if (response.status === 401 || response.status === 404) return location.reload();
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  offline.hidden = true;
  if (isPressed) return seconds;
  for (const part of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(part.id);
    if (fresh) update(part, fresh);
  }
  return page.querySelector("main").dataset.refresh;
}

let seconds = document.querySelector("main").dataset.refresh;
while (seconds) {
  await new Promise((resolve) => setTimeout(resolve, 1000 * seconds));
  try {
    if (!document.hidden) seconds = await refresh(seconds);
  } catch {
    offline.hidden = false;
  }
}
