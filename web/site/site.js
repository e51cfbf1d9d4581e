// The exported site: the dashboard's Play page, over the module instead of a cluster.

import { startPlay } from "./game/play.js";
import { store, stored } from "./game/storage.js";
import { Thread } from "./thread.js";

const CANDIDATES_SHOWN = 5;

const main = document.querySelector("main");
const { game, precision, opponent } = JSON.parse(main.dataset.site);
// The rules have a thread of their own, so that the board answers while the model loads or searches.
const rules = new Thread();
const model = new Thread(precision);

export const backend = {
  game,
  isLocal: true,
  opponents: [opponent],
  describe: (request) => rules.call("describe", { game, ...request }),
  async ask(request) {
    const answer = await model.call("ask", { game, ...request });
    return { ...answer, candidates: answer.candidates.slice(0, CANDIDATES_SHOWN) };
  },
};

/** Browsers allow this only over HTTPS, or from the same machine. */
async function keepForOffline() {
  const { serviceWorker } = navigator;
  if (!serviceWorker) return;
  // The site has been exported anew. The game is in the address, so nothing is lost.
  if (serviceWorker.controller) serviceWorker.oncontrollerchange = () => location.reload();
  // Waiting lets the copy come from the browser's cache. A failure is shown when the model is next asked.
  await model.start().catch(() => {});
  await serviceWorker.register("offline.js");
}

/** A phone closes an installed app when it likes, and starts it again at an address that has no game. */
function keepGameOfApp() {
  const app = matchMedia("(display-mode: standalone)");
  const key = `${game} ${new URL(".", location)}`;
  if (app.matches && !location.hash) history.replaceState(null, "", stored(key));
  document.addEventListener("visibilitychange", () => app.matches && store(key, location.hash));
}

model.start().then(() => performance.mark("model-ready"), () => {});
document.getElementById("loading").remove();
keepGameOfApp();
startPlay(main, backend);
keepForOffline();
