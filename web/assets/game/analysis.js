// Asks a model what it makes of a position, and shows its answer or that it is still awaited.

import { button, html, svg } from "./elements.js";
import { text } from "./text.js";
import { colourName } from "./words.js";

const percent = (share) => `${Math.round(100 * share)}%`;
const remark = (words) => html("p", { class: "remark" }, words);

function chancesBar(game, mover, { win, draw, loss }) {
  const [first, second] = mover === 0 ? [win, loss] : [loss, win];
  const part = (kind, from, share) => svg("rect", { class: kind, x: `${100 * from}%`, width: `${100 * share}%`, height: "100%" });
  return [
    remark(text.chances(colourName(game, 0), percent(first), percent(draw), colourName(game, 1), percent(second))),
    svg("svg", { class: "bar" }, part("first", 0, first), part("drawn", first, draw), part("second", first + draw, second)),
  ];
}

export class Analysis {
  element = html("div", { id: "analysis", class: "analysis" });
  #ask;
  #nameMove;
  #onChange;
  /** Each answer or failure, by its question as JSON. */
  #answers = new Map();
  #isAsking = false;

  /** `onChange` is called when an answer has come, and should call `show` again. */
  constructor(ask, nameMove, onChange) {
    this.#ask = ask;
    this.#nameMove = nameMove;
    this.#onChange = onChange;
  }

  clear() {
    this.#fill([]);
  }

  showWaiting() {
    this.#fill([remark(text.analysing)], true);
  }

  /** Shows what `player` makes of the position at `ply`, and returns its answer if that has come. */
  show(view, ply, player, { withChances = true, withMoves = true } = {}) {
    if (view.conclusion && ply === view.scenes.length - 1) return this.#fill([remark(text.gameOver)]);
    const question = { fen: view.fen, moves: view.scenes.slice(1, ply + 1).map((scene) => scene.move.id), player };
    const key = JSON.stringify(question);
    const answer = this.#answers.get(key);
    if (!answer) {
      this.#request(key, question);
      return this.showWaiting();
    }
    if (answer instanceof Error) return this.#showFailure(key, answer);
    const chances = answer.chances ? chancesBar(view.game, view.scenes[ply].side, answer.chances) : [remark(text.noChances)];
    const moves = answer.candidates.flatMap(({ move, probability }) => [
      html("span", { class: move.id === view.scenes[ply + 1]?.move.id ? "played" : "" }, this.#nameMove(move)),
      html("progress", { value: probability }),
      html("span", { class: "number" }, percent(probability)),
    ]);
    this.#fill([...(withChances ? chances : []), ...(withMoves ? moves : [])]);
    return answer;
  }

  #fill(children, isWaiting = false) {
    this.element.replaceChildren(...children);
    this.element.setAttribute("aria-busy", isWaiting);
  }

  #showFailure(key, failure) {
    const tryAgain = () => {
      this.#answers.delete(key);
      this.#onChange();
    };
    this.#fill([html("p", { class: "warning" }, text.failed(failure.message)), button({}, text.tryAgain, tryAgain)]);
  }

  /** Asks one question at a time, so that holding a key down does not queue one for every ply. */
  async #request(key, question) {
    if (this.#isAsking) return;
    this.#isAsking = true;
    this.#answers.set(key, await this.#ask(question).catch((failure) => failure));
    this.#isAsking = false;
    this.#onChange();
  }
}
