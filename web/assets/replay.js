// Steps through a recorded game, and asks a model what it makes of each position.

import { Analysis } from "./game/analysis.js";
import { Board } from "./game/board.js";
import { button, enable, html, select, svg } from "./game/elements.js";
import { MoveList } from "./game/moves.js";
import { language, text } from "./game/text.js";
import { conclusion } from "./game/words.js";
import { server } from "./server.js";

const main = document.querySelector("main");
/** Each of `analysts` has a `name`, and `played` if it is a checkpoint that played this game. */
const { view, players, analysts } = JSON.parse(main.dataset.board);
const end = view.scenes.length - 1;
let ply = 0;

const board = new Board(view.game);
const list = new MoveList(goTo);
const analysis = new Analysis(server(view.game, view.rules).ask, (move) => list.name(move), () => render());

function stepButton(id, path, target) {
  const icon = svg("svg", { viewBox: "0 0 24 24" }, svg("path", { d: path }));
  return button({ id, title: text[id], "aria-label": text[id] }, icon, () => goTo(target()));
}

const backward = [stepButton("first", "M6 5v14M18 5l-7 7 7 7", () => 0), stepButton("back", "M15 5l-7 7 7 7", () => ply - 1)];
const forward = [stepButton("forward", "M9 5l7 7-7 7", () => ply + 1), stepButton("last", "M18 5v14M6 5l7 7-7 7", () => end)];

const choices = analysts.map(({ name, played }) => [`model:${name}`, played ? text.played(name) : name]);
const analyst = select({ id: "analyst", "aria-label": text.analyst }, [["", text.off], ...choices], (player) => {
  sessionStorage.setItem("analyst", player);
  render();
});
// Analysis stays on from game to game. Where its model is not on offer, the checkpoint that played takes over.
const lastAnalyst = sessionStorage.getItem("analyst");
if (lastAnalyst) analyst.value = (choices.find(([player]) => player === lastAnalyst) ?? choices[0] ?? [""])[0];

function render(slides = false) {
  const answer = analyst.value ? analysis.show(view, ply, analyst.value) : analysis.clear();
  board.show(view.scenes[ply], { arrow: answer?.candidates[0]?.move, isRepeated: view.repeated.includes(ply), slides });
  list.mark(ply);
  for (const step of backward) enable(step, ply > 0);
  for (const step of forward) enable(step, ply < end);
}

function goTo(wanted) {
  const before = ply;
  ply = Math.max(0, Math.min(end, wanted));
  render(ply === before + 1);
  history.replaceState(null, "", `#${ply}`);
}

function flip() {
  board.isFlipped = !board.isFlipped;
  render();
}

const card = (...children) => html("section", { class: "card" }, ...children);
const controls = html("div", { class: "controls" }, ...backward, ...forward, button({ id: "flip", title: "F" }, text.flip, flip));
const cards = [card(html("p", { id: "conclusion", class: "status" }, conclusion(view) ?? ""), controls), list.element];
if (analysts.length) cards.push(card(html("header", {}, html("h2", {}, text.analysis), analyst), analysis.element));
const beside = html("div", { class: "stack" }, ...cards);
main.querySelector(".title").after(html("div", { id: "game", class: `game ${view.game}`, lang: language }, board.element, beside));
board.seat(players);
list.fill(view);

addEventListener("keydown", (event) => {
  if (["f", "F"].includes(event.key) && !event.altKey && !event.ctrlKey && !event.metaKey) flip();
});
const goToAddress = () => goTo(parseInt(location.hash.slice(1)) || 0);
addEventListener("hashchange", goToAddress);
goToAddress();
