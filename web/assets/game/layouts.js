// What differs between the two games' boards. A square is 100 wide, and shapes are drawn around (0, 0).

import { svg } from "./elements.js";

const range = (length) => [...Array(length).keys()];
const label = (x, y, text) => svg("text", { class: "coordinate", x, y }, text);

/** The corner brackets around the points where cannons and soldiers start. */
function brackets(file, rank) {
  const corners = [-1, 1].flatMap((dx) => [-1, 1].map((dy) => [dx, dy]));
  const inside = corners.filter(([dx]) => file + dx >= 0 && file + dx <= 8);
  return inside.map(([dx, dy]) => `M${100 * file + 7 * dx} ${100 * rank + 22 * dy}v${-15 * dy}h${15 * dx}`).join("");
}

const xiangqi = {
  files: 9,
  ranks: 10,
  firstRank: 0,
  colours: ["red", "black"],
  emptyScene: { squares: ".".repeat(90) },
  viewBox: "-76 -60 936 1036",

  background(files, ranks) {
    const lines = [
      ...range(10).map((rank) => `M0 ${100 * rank}h800`),
      ...range(9).map((file) => `M${100 * file} 0v400${file % 8 ? "m0" : "l0"} 100v400`),
      ...[0, 700].map((top) => `M300 ${top}l200 200m0-200l-200 200`),
      ...[2, 7].flatMap((rank) => [1, 7].map((file) => brackets(file, rank))),
      ...[3, 6].flatMap((rank) => [0, 2, 4, 6, 8].map((file) => brackets(file, rank))),
    ];
    const river = Object.entries({ 楚: 150, 河: 250, 漢: 550, 界: 650 });
    return [
      svg("rect", { class: "wood", x: -76, y: -60, width: 936, height: 1036 }),
      svg("path", { class: "ruling", d: lines.join("") }),
      svg("rect", { class: "ruling edge", x: -9, y: -9, width: 818, height: 918 }),
      ...river.map(([character, x]) => svg("use", { class: "river", href: `#glyph-${character}`, x, y: 450 })),
      ...files.map((name, column) => label(100 * column, 968, name)),
      ...ranks.map((name, row) => label(-62, 100 * row + 7, name)),
    ];
  },

  piece(letter) {
    const character = "帥仕相傌俥炮兵將士象馬車砲卒"["KABNRCPkabnrcp".indexOf(letter)];
    return [
      svg("circle", { class: "shadow", cx: 1, cy: 4, r: 44 }),
      svg("circle", { class: "disc", r: 44 }),
      svg("circle", { class: "ring", r: 37.5 }),
      svg("use", { href: `#glyph-${character}` }),
    ];
  },

  spot: (isOccupied) => svg("circle", { r: isOccupied ? 52 : 24 }),
};

const chess = {
  files: 8,
  ranks: 8,
  firstRank: 1,
  colours: ["white", "black"],
  emptyScene: { squares: ".".repeat(64) },
  viewBox: "-50 -50 800 800",

  background(files, ranks) {
    const dark = range(64).filter((square) => ((square >> 3) + square) % 2);
    const corner = (square) => `M${100 * (square % 8) - 50} ${100 * (square >> 3) - 50}`;
    return [
      svg("rect", { class: "light", x: -50, y: -50, width: 800, height: 800 }),
      svg("path", { class: "dark", d: dark.map((square) => `${corner(square)}h100v100h-100z`).join("") }),
      ...files.map((name, column) => label(100 * column + 40, 744, name)),
      ...ranks.map((name, row) => label(-40, 100 * row - 29, name)),
    ];
  },

  piece: (letter) => [svg("use", { class: "figure", href: `#figure-${letter.toLowerCase()}`, x: -50, y: -50 })],

  spot: () => svg("rect", { x: -50, y: -50, width: 100, height: 100 }),
};

export const layouts = { xiangqi, chess };
