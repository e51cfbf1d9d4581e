// The buttons and settings beside the board in a game against a player.

import { button, enable, html, select } from "./elements.js";
import { language, languages, setLanguage, text } from "./text.js";
import { colourName } from "./words.js";

const labelled = (label, control) => html("label", {}, label, control);

export class Panel {
  controls;
  settings;
  #status = html("p", { id: "status", class: "status", role: "status" }, text.loading);
  #lastMove = html("p", { class: "spoken", role: "status" });
  #notice = html("p", { id: "absent", class: "notice", hidden: "" });
  #offer = button({ id: "retry", class: "primary", hidden: "" }, "", () => this.#onOffer());
  #onOffer;
  #buttons;
  #opponent;
  #level;
  #side;
  #chances = html("input", { id: "chances", type: "checkbox" });

  /** `on` has a function for each button and setting, and `analysis` is the element that shows hints and chances. */
  constructor(backend, analysis, on) {
    this.#buttons = {
      undo: button({ id: "undo" }, text.undo, on.undo),
      hint: button({ id: "hint" }, text.hint, on.hint),
      resign: button({ id: "resign" }, text.resign, on.resign),
      restart: button({ id: "restart" }, text.newGame, on.restart),
      pgn: button({ id: "pgn" }, text.pgn, on.pgn),
    };
    this.#opponent = select({ id: "opponent" }, backend.opponents.map(({ id, name }) => [id, name]), on.opponent);
    this.#level = select({ id: "level" }, [], on.level);
    this.#side = select({ id: "side" }, [0, 1].map((side) => [side, colourName(backend.game, side)]), on.side);
    this.#chances.addEventListener("change", on.chances);
    const languageChoice = select({ id: "language" }, Object.entries(languages).map(([code, { name }]) => [code, name]), setLanguage);
    languageChoice.value = language;

    const { pgn, ...playing } = this.#buttons;
    this.controls = html(
      "section",
      { class: "card" },
      html("header", { class: "status-line" }, this.#status, this.#offer),
      this.#lastMove,
      this.#notice,
      html("div", { class: "controls" }, ...Object.values(playing)),
      html("label", { class: "switch" }, this.#chances, text.showChances),
      analysis,
    );
    this.settings = html(
      "section",
      { class: "card" },
      labelled(text.opponent, this.#opponent),
      html("div", { class: "fields" }, labelled(text.level, this.#level), labelled(text.side, this.#side)),
      html("div", { class: "fields" }, labelled(text.language, languageChoice), pgn),
    );
    this.#opponent.parentElement.hidden = backend.opponents.length === 1;
  }

  get wantsChances() {
    return this.#chances.checked && !this.#chances.parentElement.hidden;
  }

  /** `offer` is the label and the function of a button that leads on from this status. */
  showStatus({ words, offer }, lastMove) {
    // A screen reader speaks whatever is set, even if it is the same again.
    if (this.#status.textContent !== words) this.#status.textContent = words;
    if (this.#lastMove.textContent !== lastMove) this.#lastMove.textContent = lastMove;
    this.#offer.hidden = !offer;
    if (offer) [this.#offer.textContent, this.#onOffer] = offer;
  }

  showNotice(words) {
    this.#notice.textContent = words;
    this.#notice.hidden = !words;
  }

  showSettings(opponent, level, side) {
    const offered = [...this.#level.options].map((option) => option.value);
    if (offered.join() !== opponent.levels.map(({ id }) => id).join()) {
      this.#level.replaceChildren(...opponent.levels.map(({ id }) => new Option(text.levels[id], id)));
    }
    this.#opponent.value = opponent.id;
    this.#level.value = level.id;
    this.#side.value = side;
    this.#chances.parentElement.hidden = opponent.analyst == null;
  }

  /** `usable` says for each button, by its name, whether it can be pressed. */
  enable(usable) {
    for (const [name, isUsable] of Object.entries(usable)) enable(this.#buttons[name], isUsable);
  }
}
