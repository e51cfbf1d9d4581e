// Makes elements. Text only ever enters the page as text, never as markup.

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

export const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export function button(attributes, label, onClick) {
  const element = html("button", { type: "button", ...attributes }, label);
  element.addEventListener("click", onClick);
  return element;
}

/** Each of `choices` is a value and its label. `onChange` gets the value that was chosen. */
export function select(attributes, choices, onChange) {
  const element = html("select", attributes, ...choices.map(([value, label]) => new Option(label, value)));
  element.addEventListener("change", () => onChange(element.value));
  return element;
}

/** Greys a button out. Unlike `disabled`, this leaves the keyboard's focus on it. */
export function enable(element, isEnabled) {
  element.setAttribute("aria-disabled", !isEnabled);
}

addEventListener(
  "click",
  (event) => {
    if (event.target.closest("[aria-disabled=true]")) event.stopPropagation();
  },
  { capture: true },
);

/** The style sheets' class for side 0 or 1. */
export const sideClass = (side) => ["first", "second"][side];
