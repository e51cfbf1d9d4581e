// A game in the part of the address after `#`, which is all that a reload, a bookmark or a link needs.

/** Saved bookmarks give a level by its place in this list. */
const NUMBERED_LEVELS = ["beginner", "casual", "normal", "hard", "expert"];

const readSide = (value) => (["0", "1"].includes(value) ? Number(value) : null);

/** A setting that the address lacks is null. */
export function readAddress() {
  const fields = new URLSearchParams(location.hash.slice(1));
  return {
    opponent: fields.get("opponent"),
    level: NUMBERED_LEVELS[parseInt(fields.get("level"))] ?? fields.get("level"),
    side: readSide(fields.get("side")),
    fen: fields.get("fen") ?? "",
    moves: fields.get("moves")?.split(/\s+/).filter(Boolean) ?? [],
    resigned: readSide(fields.get("resigned")),
  };
}

/** With `keepsOld`, the browser's Back button returns to the game that was there. */
export function writeAddress(game, keepsOld) {
  const fields = Object.entries({ ...game, moves: game.moves.join(" ") });
  const address = `#${new URLSearchParams(fields.filter(([, value]) => value !== null && value !== ""))}`;
  if (keepsOld) history.pushState(null, "", address);
  else history.replaceState(null, "", address);
}
