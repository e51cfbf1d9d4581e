// The Play page: a game against a player that a worker runs.

import { readAddress } from "./game/address.js";
import { layouts } from "./game/layouts.js";
import { startPlay } from "./game/play.js";
import { server } from "./server.js";

const main = document.querySelector("main");
const { game, opponents } = JSON.parse(main.dataset.board);

/** The game in which the address's moves are legal, which need not be the one that the server has guessed. */
async function gameOfAddress() {
  const { fen, moves } = readAddress();
  for (const name of new Set([game, ...Object.keys(layouts)])) {
    const failure = await server(name).describe({ fen, moves }).then(() => null, (failure) => failure);
    if (!failure) return name;
    if (!failure.isRefusal) return null;
  }
  return game;
}

// What a bare `/play` means changes with the models, so the address is made to name its game.
const address = new URL(location);
const named = address.searchParams.get("game") ?? (location.hash ? await gameOfAddress() : game);
if (named) address.searchParams.set("game", named);
if (named && named !== game) {
  location.replace(address);
} else {
  history.replaceState(null, "", address);
  startPlay(main, { game, opponents, isLocal: false, ...server(game) });
}
