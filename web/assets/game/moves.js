// The list of a game's moves, in the notation that the viewer last chose, and the keys that step through it.

import { button, html, select, sideClass } from "./elements.js";
import { store, stored } from "./storage.js";
import { text } from "./text.js";

export class MoveList {
  #list = html("ol", { id: "moves", class: "moves", "data-empty": text.noMoves });
  #repeated = html("p", { id: "repeated", class: "remark", hidden: "" }, html("mark", {}, text.repeated));
  #conduct = html("div", { id: "conduct", class: "remark", lang: "en", hidden: "" });
  #notation = select({ id: "notation", "aria-label": text.notation }, [], (name) => this.#changeNotation(name));
  element = html(
    "section",
    { class: "card" },
    html("header", {}, html("h2", {}, text.moves), this.#notation),
    this.#list,
    this.#repeated,
    this.#conduct,
  );
  #view;
  #ply = 0;
  #onStep;

  /** `onStep` gets a ply to go to, and the present one again when the notation has changed. */
  constructor(onStep) {
    this.#onStep = onStep;
    addEventListener("keydown", (event) => this.#type(event));
  }

  name(move) {
    return move.names[this.#notation.value];
  }

  fill(view) {
    if (!this.#view) {
      const usual = stored(`notation-${view.game}`) ?? text.usualNotation;
      this.#notation.append(...view.notations.map((name) => new Option(text.notations[name] ?? name, name, false, name === usual)));
    }
    this.#view = view;
    const rows = [];
    view.scenes.forEach(({ move }, ply) => {
      if (!move) return;
      if (move.side === 0 || ply === 1) rows.push(html("li", {}, html("span", {}, `${move.number}.`)));
      const entry = button({ class: sideClass(move.side), "data-ply": ply, tabindex: -1 }, this.name(move), () => this.#onStep(ply));
      entry.classList.toggle("repeated", view.repeated.includes(ply));
      rows.at(-1).append(entry);
    });
    this.#list.replaceChildren(...rows);
    this.#repeated.hidden = view.repeated.length === 0;
    const line = ([ply, words]) => {
      const { move } = view.scenes[ply];
      return html("p", {}, `${move.number}${move.side === 0 ? "." : "..."} ${this.name(move)} ${words}`);
    };
    this.#conduct.replaceChildren(...view.conduct.map(line));
    this.#conduct.hidden = view.conduct.length === 0;
  }

  mark(ply) {
    this.#ply = ply;
    this.#list.querySelector("[aria-current]")?.removeAttribute("aria-current");
    const entry = this.#list.querySelector(`[data-ply="${ply}"]`);
    entry?.setAttribute("aria-current", "step");
    // Only the list scrolls: on a phone, scrolling the page would take the board away.
    this.#list.scrollTop = entry ? entry.offsetTop - (this.#list.clientHeight - entry.offsetHeight) / 2 : 0;
  }

  #changeNotation(name) {
    store(`notation-${this.#view.game}`, name);
    this.fill(this.#view);
    this.#onStep(this.#ply);
  }

  #type(event) {
    const isTaken = event.defaultPrevented || event.altKey || event.ctrlKey || event.metaKey;
    if (!this.#view || isTaken || event.target.closest("dialog")) return;
    const end = this.#view.scenes.length - 1;
    const ply = { Home: 0, ArrowLeft: this.#ply - 1, ArrowRight: this.#ply + 1, End: end }[event.key];
    if (ply === undefined) return;
    event.preventDefault();
    if (ply >= 0 && ply <= end) this.#onStep(ply);
  }
}
