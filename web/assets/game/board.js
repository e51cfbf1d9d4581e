// Draws a position between its players' names, and lets a person pick a legal move by pointer or keyboard.

import { html, sideClass, svg } from "./elements.js";
import { layouts } from "./layouts.js";
import { text } from "./text.js";
import { colourName } from "./words.js";

/** How far a piece must travel, in hundredths of a square, for a press to count as a drag. */
const DRAG_DISTANCE = 20;
const EMPTY = ".";
/** How many files and ranks each key goes, on a board that is not flipped. */
const ARROW_KEYS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowDown: [0, -1], ArrowUp: [0, 1] };
const prefersNoMotion = matchMedia("(prefers-reduced-motion: reduce)").matches;

const sideOf = (letter) => (letter === letter.toUpperCase() ? 0 : 1);

export class Board {
  element;
  isFlipped = false;
  #game;
  #layout;
  #onMove;
  #seats;
  #root;
  #drawing = svg("g", { "aria-hidden": true });
  /** A clear rectangle over each square. They outlast every redrawing, so that they keep the focus and a touch. */
  #cells;
  #shown = { legal: [] };
  #chosen = null;
  #drag = null;
  #pieces = new Map();

  /** `onMove` gets the legal moves between two squares, which are several for a promotion. */
  constructor(game, onMove) {
    this.#game = game;
    this.#layout = layouts[game];
    this.#onMove = onMove;
    this.#cells = Array.from({ length: this.#layout.files * this.#layout.ranks }, (_, square) =>
      svg("rect", { class: "cell", x: -50, y: -50, width: 100, height: 100, "data-square": this.#name(square) }),
    );
    const role = onMove ? { role: "application", "aria-label": text.boardKeys } : { role: "img", "aria-label": text.board };
    this.#root = svg("svg", { viewBox: this.#layout.viewBox, ...role }, this.#drawing, ...this.#cells);
    this.#seats = [0, 1].map((side) => html("p", { id: `seat-${side}`, class: `seat ${sideClass(side)}` }));
    const board = html("div", { id: "board" }, this.#root);
    this.element = html("div", { id: "table", class: "board-and-seats" }, this.#seats[1], board, this.#seats[0]);
    if (onMove) this.#listen();
  }

  seat(names) {
    names.forEach((name, side) => (this.#seats[side].textContent = name));
  }

  show(scene, { legal = [], arrow = null, isRepeated = false, slides = false } = {}) {
    // An analysis that arrives must not take a piece out of the player's hand.
    if (scene !== this.#shown.scene || legal !== this.#shown.legal) this.#chosen = this.#drag = null;
    this.#shown = { scene, legal, arrow, isRepeated };
    this.#draw();
    if (slides && scene.move && !prefersNoMotion) {
      const at = (square) => ({ transform: `translate(${this.#centre(square).join("px,")}px)` });
      const piece = this.#pieces.get(scene.move.to);
      piece?.animate([at(scene.move.from), at(scene.move.to)], { duration: 140, easing: "ease-out" });
    }
  }

  #listen() {
    for (const cell of this.#cells) {
      cell.setAttribute("role", "button");
      cell.setAttribute("tabindex", cell === this.#cells[0] ? 0 : -1);
    }
    this.#root.addEventListener("pointerdown", (event) => this.#press(event));
    this.#root.addEventListener("pointermove", (event) => this.#carry(event));
    this.#root.addEventListener("pointerup", (event) => this.#release(event));
    this.#root.addEventListener("pointercancel", () => this.#drag && this.#choose(null));
    this.#root.addEventListener("click", (event) => this.#click(event));
    this.#root.addEventListener("keydown", (event) => this.#type(event));
    // A finger on a piece that can move drags it. Anywhere else it scrolls the page.
    const holdPage = (event) => this.#canMove(this.#cells.indexOf(event.target)) && event.preventDefault();
    this.#root.addEventListener("touchstart", holdPage, { passive: false });
  }

  #centre(square) {
    const { files, ranks } = this.#layout;
    const turned = this.isFlipped ? files * ranks - 1 - square : square;
    return [100 * (turned % files), 100 * (ranks - 1 - Math.floor(turned / files))];
  }

  #name(square) {
    const { files, firstRank } = this.#layout;
    return "abcdefghi"[square % files] + (firstRank + Math.floor(square / files));
  }

  #canMove(square) {
    return this.#shown.legal.some((move) => move.from === square);
  }

  #movesTo(square) {
    return this.#shown.legal.filter((move) => move.from === this.#chosen && move.to === square);
  }

  #place(square, className, element) {
    element.setAttribute("class", className);
    element.setAttribute("transform", `translate(${this.#centre(square)})`);
    return element;
  }

  #background() {
    const { files, ranks, firstRank } = this.#layout;
    const names = [[..."abcdefghi".slice(0, files)], Array.from(Array(ranks), (_, row) => firstRank + ranks - 1 - row)];
    return this.#layout.background(...names.map((list) => (this.isFlipped ? list.reverse() : list)));
  }

  #highlights() {
    const { scene, isRepeated } = this.#shown;
    const last = isRepeated ? "last repeated" : "last";
    const highlights = [
      [scene.move?.from, `${last} from`],
      [scene.move?.to, `${last} to`],
      [scene.check, "check"],
      [this.#chosen, "chosen"],
    ];
    return highlights
      .filter(([square]) => square != null)
      .map(([square, kind]) => this.#place(square, `spot ${kind}`, this.#layout.spot(scene.squares[square] !== EMPTY)));
  }

  #arrow({ from, to }) {
    const [x, y] = this.#centre(from);
    const [toX, toY] = this.#centre(to);
    const shaft = Math.hypot(toX - x, toY - y) - 58;
    const angle = (Math.atan2(toY - y, toX - x) * 180) / Math.PI;
    const d = `M24-7h${shaft}v-13l34 20-34 20v-13H24z`;
    return svg("path", { class: "arrow", d, transform: `translate(${x} ${y}) rotate(${angle})` });
  }

  /** Moves a cell over its square, and names what stands there for a screen reader. */
  #updateCell(square, letter, isReachable) {
    const use = isReachable ? "reachable" : this.#canMove(square) ? "movable" : "";
    const cell = this.#place(square, `cell ${use}`, this.#cells[square]);
    if (!this.#onMove) return;
    const piece = () => [colourName(this.#game, sideOf(letter)), text.pieces[this.#game][letter.toLowerCase()]];
    cell.setAttribute("aria-label", [this.#name(square), ...(letter === EMPTY ? [] : piece())].join(" "));
    cell.setAttribute("aria-pressed", square === this.#chosen);
  }

  #draw() {
    const { scene, arrow } = this.#shown;
    const targets = [];
    this.#pieces.clear();
    [...scene.squares].forEach((letter, square) => {
      if (letter !== EMPTY) {
        const piece = svg("g", { "data-piece": letter + this.#name(square) }, ...this.#layout.piece(letter));
        this.#pieces.set(square, this.#place(square, `piece ${sideClass(sideOf(letter))}`, piece));
      }
      const isReachable = this.#movesTo(square).length > 0;
      if (isReachable) {
        const [kind, r] = letter === EMPTY ? ["target", 14] : ["target capture", 46];
        targets.push(this.#place(square, kind, svg("circle", { r })));
      }
      this.#updateCell(square, letter, isReachable);
    });
    const arrows = arrow ? [this.#arrow(arrow)] : [];
    this.#drawing.replaceChildren(...this.#background(), ...this.#highlights(), ...this.#pieces.values(), ...targets, ...arrows);
    this.element.classList.toggle("flipped", this.isFlipped);
  }

  #choose(square) {
    this.#chosen = square;
    this.#drag = null;
    this.#draw();
  }

  /** Plays the chosen piece to the square if it can go there, and returns whether it could. */
  #moveTo(square, wasDragged) {
    const moves = this.#movesTo(square);
    if (moves.length) {
      this.#choose(null);
      this.#onMove(moves, wasDragged);
    }
    return moves.length > 0;
  }

  /** Puts the chosen piece down on the square, or picks up the one that stands there. */
  #activate(square) {
    if (!this.#shown.legal.length || this.#moveTo(square, false)) return;
    this.#choose(this.#canMove(square) && square !== this.#chosen ? square : null);
  }

  #locate({ clientX, clientY }) {
    const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(this.#root.getScreenCTM().inverse());
    const isUnder = (square) => this.#centre(square).every((place, axis) => Math.abs(place - [x, y][axis]) <= 50);
    return { x, y, square: this.#cells.findIndex((_, square) => isUnder(square)) };
  }

  #press(event) {
    const square = this.#cells.indexOf(event.target);
    if (event.button !== 0 || !this.#canMove(square)) return;
    const wasChosen = this.#chosen === square;
    this.#root.setPointerCapture(event.pointerId);
    this.#choose(square);
    this.#drag = { start: this.#locate(event), wasChosen, hasMoved: false };
  }

  #carry(event) {
    if (!this.#drag) return;
    const { x, y } = this.#locate(event);
    this.#drag.hasMoved ||= Math.hypot(x - this.#drag.start.x, y - this.#drag.start.y) > DRAG_DISTANCE;
    if (!this.#drag.hasMoved) return;
    const piece = this.#pieces.get(this.#chosen);
    piece.setAttribute("transform", `translate(${x} ${y})`);
    if (piece.nextSibling) this.#drawing.append(piece);
  }

  #release(event) {
    if (!this.#drag) return;
    const { wasChosen, hasMoved } = this.#drag;
    const square = hasMoved ? this.#locate(event).square : this.#chosen;
    if (this.#moveTo(square, true)) return;
    this.#choose(square === this.#chosen && (hasMoved || !wasChosen) ? square : null);
  }

  /** A tapped move waits for the click, which would otherwise land on whatever the move has opened. */
  #click(event) {
    const square = this.#cells.indexOf(event.target);
    const wasHandledAsPress = event.detail > 0 && this.#canMove(square);
    if (square >= 0 && !wasHandledAsPress) this.#activate(square);
  }

  #type(event) {
    const square = this.#cells.indexOf(event.target);
    if (square < 0 || event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.key in ARROW_KEYS) this.#focusNeighbour(square, ARROW_KEYS[event.key]);
    else if (event.key === "Enter" || event.key === " ") this.#activate(square);
    else if (event.key === "Escape" && this.#chosen !== null) this.#choose(null);
    else return;
    event.preventDefault();
  }

  #focusNeighbour(square, [right, up]) {
    const { files, ranks } = this.#layout;
    const direction = this.isFlipped ? -1 : 1;
    const file = (square % files) + direction * right;
    const rank = Math.floor(square / files) + direction * up;
    if (file < 0 || file >= files || rank < 0 || rank >= ranks) return;
    const neighbour = this.#cells[rank * files + file];
    // The board is one stop for the Tab key.
    for (const cell of this.#cells) cell.setAttribute("tabindex", cell === neighbour ? 0 : -1);
    neighbour.focus();
  }
}
