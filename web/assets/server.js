// Asks the dashboard's server about games. It knows the rules, and its workers run the players.

async function post(address, request) {
  const headers = { "content-type": "application/json" };
  const response = await fetch(address, { method: "POST", headers, body: JSON.stringify(request) }).catch(() => null);
  // The game is in the address, and the sign-in form leads back to it.
  if (response?.status === 401) location.reload();
  // A proxy that cannot reach the cluster answers with a page of its own.
  const answer = await response?.json().catch(() => null);
  if (!answer) throw new Error("the cluster is not answering");
  if (!response.ok) throw Object.assign(new Error(answer.error), { isRefusal: response.status === 400 });
  return answer;
}

/** The two functions of a backend, as game/play.js describes them. */
export const server = (game, rules) => ({
  describe: (request) => post("/api/game", { game, rules, ...request }),
  ask: (question) => post("/api/ask", { game, rules, ...question }),
});
