// Phrases that are put together from a game's facts and the table of text.

import { layouts } from "./layouts.js";
import { text } from "./text.js";

export const colourName = (game, side) => text.colours[layouts[game].colours[side]];

/** Who won and why, or null while the game goes on. `resigned` is the side that resigned, if one did. */
export function conclusion(view, resigned = null) {
  if (!view.conclusion) return null;
  if (resigned !== null) return text.resigned(colourName(view.game, 1 - resigned), colourName(view.game, resigned));
  const winner = ["1-0", "0-1"].indexOf(view.result);
  return text.conclusion(view, winner < 0 ? null : colourName(view.game, winner));
}
