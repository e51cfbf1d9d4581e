// Puts a question in front of the page.

import { button, html } from "./elements.js";
import { language, text } from "./text.js";

/**
 * Resolves to the `value` of the choice that was taken, or to undefined if none was.
 * A choice also has a `label`, which is text or a drawing, and may have `attributes` for its button.
 */
export function choose(id, question, choices) {
  return new Promise((resolve) => {
    const buttons = [...choices, { label: text.cancel, attributes: { name: "cancel", autofocus: "" } }].map((choice) =>
      button(choice.attributes, choice.label, (event) => {
        // The second half of a double click was aimed at what lay here before.
        if (event.detail > 1) return;
        resolve(choice.value);
        dialog.close();
      }),
    );
    const heading = html("h2", { id: `${id}-heading` }, question);
    const attributes = { id, lang: language, "aria-labelledby": heading.id };
    const dialog = html("dialog", attributes, heading, html("div", { class: "controls" }, ...buttons));
    dialog.addEventListener("close", () => {
      resolve(undefined);
      dialog.remove();
    });
    document.body.append(dialog);
    dialog.showModal();
  });
}
