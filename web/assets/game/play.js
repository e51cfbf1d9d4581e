// A game against a player. The scripts know no rules and no models: a backend answers for both.
//
// backend.game       "xiangqi" or "chess"
// backend.isLocal    Whether thinking costs only this device, so that a link may start it.
// backend.opponents  [{ id, name, analyst, levels: [{ id, player }] }]. A `player` is passed back to `ask` as it is.
//                    `analyst` is the player that is asked for chances, or null. Level ids are those of text.js.
// backend.describe({ fen, moves, resigned, players })
//                    Resolves to the game's view: each position, the legal moves, the result and the PGN.
// backend.ask({ fen, moves, player })
//                    Resolves to { move, candidates: [{ move, probability }], chances: { win, draw, loss } or null }.
//
// Both reject with an Error, which has `isRefusal` set if trying again cannot help.

import { readAddress, writeAddress } from "./address.js";
import { Analysis } from "./analysis.js";
import { Board } from "./board.js";
import { choose } from "./dialog.js";
import { html, sideClass, svg } from "./elements.js";
import { layouts } from "./layouts.js";
import { MoveList } from "./moves.js";
import { Panel } from "./panel.js";
import { language, text } from "./text.js";
import { conclusion } from "./words.js";

const NEW_GAME = { fen: "", moves: [], resigned: null };
const NO_MOVES = [];

const usualLevel = (opponent) => opponent.levels.find(({ id }) => id === "normal") ?? opponent.levels[0];

class Play {
  #backend;
  #board;
  #list;
  #analysis;
  #panel;
  /** The game as the address has it. It changes first, so that a failed request loses nothing. */
  #game;
  /** The backend's latest description, and whether that is of `#game` yet. */
  #view = null;
  #isDescribed = false;
  /** The position on the board, which is an earlier one while the player looks back. */
  #ply = 0;
  #failure = null;
  /** Whether the opponent waits for a click before it moves. */
  #isPaused = false;
  #wantsHint = false;
  /** Counts changes to the game, so that an answer about an earlier state is dropped. */
  #version = 0;

  constructor(root, backend) {
    this.#backend = backend;
    this.#board = new Board(backend.game, (moves, wasDragged) => this.#move(moves, wasDragged));
    this.#list = new MoveList((ply) => this.#goTo(ply));
    this.#analysis = new Analysis((question) => backend.ask(question), (move) => this.#list.name(move), () => this.#render());
    this.#panel = new Panel(backend, this.#analysis.element, {
      undo: () => this.#undo(),
      hint: () => this.#hint(),
      resign: () => this.#resign(),
      restart: () => this.#restart(),
      pgn: () => this.#download(),
      opponent: (opponent) => this.#reseat({ opponent }, text.askOpponent),
      side: (side) => this.#reseat({ side: Number(side) }, text.askSide),
      level: (level) => this.#change({ level }),
      chances: () => this.#render(),
    });
    const beside = html("div", { class: "stack" }, this.#panel.controls, this.#list.element, this.#panel.settings);
    root.append(html("div", { id: "game", class: `game ${backend.game}`, lang: language }, this.#board.element, beside));
    addEventListener("hashchange", () => this.#open());
    this.#open();
  }

  get #opponent() {
    return this.#backend.opponents.find(({ id }) => id === this.#game.opponent) ?? this.#backend.opponents[0];
  }

  get #level() {
    return this.#opponent.levels.find(({ id }) => id === this.#game.level) ?? usualLevel(this.#opponent);
  }

  /** Unless the address says otherwise, the player has the first move. */
  get #side() {
    return this.#game.side ?? this.#view?.scenes[0].side ?? 0;
  }

  get #isYourTurn() {
    return this.#isDescribed && !this.#view.conclusion && this.#view.scenes.at(-1).side === this.#side;
  }

  get #isLookingBack() {
    return this.#view !== null && this.#ply < this.#view.scenes.length - 1;
  }

  get #isUnderWay() {
    return this.#game.moves.length > 0 && !(this.#isDescribed && this.#view.conclusion) && !this.#failure?.isRefusal;
  }

  /** How many moves came before the player's last one, or -1 if the player has made none. */
  get #plyOfYourLastMove() {
    return this.#view ? this.#game.moves.findLastIndex((_, ply) => (this.#view.scenes[0].side + ply) % 2 === this.#side) : -1;
  }

  #names(yours) {
    const theirs = text.seat(this.#opponent.name, text.levels[this.#level.id]);
    return this.#side === 0 ? [yours, theirs] : [theirs, yours];
  }

  /** Takes up the game in the address, and leaves the address as it is. */
  #open() {
    document.querySelector("dialog[open]")?.close();
    this.#game = readAddress();
    this.#view = null;
    // Any site can link here, so an address alone must not put a cluster's worker to work.
    this.#isPaused = !this.#backend.isLocal;
    this.#update();
  }

  #change(changes, { keepsOld = false, slides = false } = {}) {
    this.#game = { ...this.#game, opponent: this.#opponent.id, level: this.#level.id, side: this.#side, ...changes };
    this.#isPaused = false;
    writeAddress(this.#game, keepsOld);
    this.#update(slides);
  }

  /** Has the backend describe the game, and then has the opponent move if it is to. */
  async #update(slides = false) {
    const version = ++this.#version;
    const { fen, moves, resigned } = this.#game;
    this.#isDescribed = this.#wantsHint = false;
    this.#failure = null;
    this.#render();
    try {
      const view = await this.#backend.describe({ fen, moves, resigned, players: this.#names(text.human) });
      if (version !== this.#version) return;
      this.#view = view;
      this.#isDescribed = true;
      this.#ply = moves.length;
      this.#list.fill(view);
      this.#render(slides);
      if (view.conclusion || this.#isYourTurn || this.#isPaused) return;
      const answer = await this.#backend.ask({ fen, moves, player: this.#level.player });
      if (version === this.#version) this.#change({ moves: [...moves, answer.move] }, { slides: true });
    } catch (failure) {
      if (version !== this.#version) return;
      this.#failure = failure;
      this.#render();
    }
  }

  #status() {
    const failure = this.#failure;
    if (failure?.isRefusal && !this.#isDescribed) return { words: text.notAGame(failure.message) };
    if (failure) return { words: text.failed(failure.message), offer: [text.tryAgain, () => this.#update()] };
    if (!this.#isDescribed) return { words: this.#view ? text.thinking : text.loading };
    if (this.#isLookingBack) return { words: text.earlier, offer: [text.backToGame, () => this.#goTo(this.#game.moves.length)] };
    if (this.#view.conclusion) return { words: conclusion(this.#view, this.#game.resigned) };
    if (this.#isYourTurn) return { words: this.#view.scenes.at(-1).check === null ? text.yourMove : text.inCheck };
    if (this.#isPaused) return { words: text.opponentsMove, offer: [text.goOn, () => this.#change({})] };
    return { words: text.thinking };
  }

  /** Shows the hint and the chances, if they are wanted, and returns the hinted move once it is known. */
  #analyse() {
    const wanted = { withChances: this.#panel.wantsChances, withMoves: this.#wantsHint };
    if (!wanted.withChances && !wanted.withMoves) return this.#analysis.clear();
    if (this.#failure) return this.#analysis.clear();
    // The opponent's move comes first, since it may share a thread with the analysis.
    const isBusy = !this.#isDescribed || !(this.#isYourTurn || this.#isPaused || this.#view.conclusion);
    if (isBusy) return this.#analysis.showWaiting();
    const player = this.#opponent.analyst ?? usualLevel(this.#opponent).player;
    const answer = this.#analysis.show(this.#view, this.#ply, player, wanted);
    return this.#wantsHint ? this.#view.legal.find((move) => move.id === answer?.move) : null;
  }

  #render(slides = false) {
    const view = this.#view;
    const scene = view?.scenes[this.#ply] ?? layouts[this.#backend.game].emptyScene;
    const canMove = this.#isYourTurn && !this.#isLookingBack;
    // A move that the backend has not taken yet stays in sight as an arrow.
    const unsent = this.#failure && view?.legal.find((move) => move.id === this.#game.moves[view.scenes.length - 1]);
    this.#board.isFlipped = this.#side === 1;
    this.#board.seat(this.#names(text.you));
    this.#board.show(scene, {
      legal: canMove ? view.legal : NO_MOVES,
      arrow: this.#analyse() ?? unsent,
      isRepeated: view?.repeated.includes(this.#ply),
      slides,
    });
    this.#list.element.hidden = view === null;
    this.#list.mark(this.#ply);

    const isAbsent = this.#game.opponent !== null && this.#game.opponent !== this.#opponent.id;
    this.#panel.showNotice(isAbsent ? text.absent(this.#game.opponent) : "");
    this.#panel.showStatus(this.#status(), scene.move ? this.#list.name(scene.move) : "");
    this.#panel.showSettings(this.#opponent, this.#level, this.#side);
    this.#panel.enable({
      undo: this.#game.resigned !== null || this.#plyOfYourLastMove >= 0,
      hint: canMove,
      resign: this.#isDescribed && this.#isUnderWay,
      pgn: this.#isDescribed,
    });
  }

  #goTo(ply) {
    if (!this.#view) return;
    this.#wantsHint &&= ply === this.#ply;
    this.#ply = ply;
    this.#render();
  }

  async #move(candidates, wasDragged) {
    const move = candidates.length === 1 ? candidates[0] : await this.#choosePromotion(candidates);
    if (move) this.#change({ moves: [...this.#game.moves, move.id] }, { slides: !wasDragged });
  }

  #choosePromotion(candidates) {
    const choices = [..."qrbn"].map((letter) => ({
      value: candidates.find((move) => move.id.endsWith(letter)),
      label: svg("svg", { viewBox: "-50 -50 100 100", class: sideClass(this.#side) }, ...layouts.chess.piece(letter)),
      attributes: { class: "promotion", title: text.pieces.chess[letter], ...(letter === "q" && { autofocus: "" }) },
    }));
    return choose("promotion", text.askPromotion, choices);
  }

  #undo() {
    if (this.#game.resigned !== null) this.#change({ resigned: null });
    else this.#change({ moves: this.#game.moves.slice(0, this.#plyOfYourLastMove) });
  }

  #hint() {
    this.#wantsHint = true;
    this.#render();
  }

  #confirm(question, label) {
    return choose("question", question, [{ value: true, label, attributes: { name: "confirm", class: "primary" } }]);
  }

  async #resign() {
    if (!(await this.#confirm(text.askResign, text.resign))) return;
    // The opponent may have ended the game while the question was open.
    if (this.#isUnderWay) this.#change({ resigned: this.#side });
  }

  async #restart() {
    if (this.#isUnderWay && !(await this.#confirm(text.askNewGame, text.newGame))) return;
    this.#change(NEW_GAME, { keepsOld: true });
  }

  /** Changes the side or the opponent. A finished game is not handed to other players: a new one starts. */
  async #reseat(setting, question) {
    const choices = [
      { value: NEW_GAME, label: text.newGame, attributes: { name: "confirm", class: "primary" } },
      { value: {}, label: text.keepGame, attributes: { name: "keep" } },
    ];
    const unasked = this.#game.moves.length > 0 ? NEW_GAME : {};
    const game = this.#isUnderWay ? await choose("question", question, choices) : unasked;
    if (game) this.#change({ ...setting, ...game }, { keepsOld: this.#game.moves.length > 0 });
    else this.#render();
  }

  #download() {
    const href = URL.createObjectURL(new Blob([this.#view.pgn], { type: "application/x-chess-pgn" }));
    html("a", { href, download: `${this.#backend.game}.pgn` }).click();
    URL.revokeObjectURL(href);
  }
}

/** Adds the board and its controls to `root`. */
export const startPlay = (root, backend) => new Play(root, backend);
