// What the browser's part of the benchmark runs in the page. Times are in milliseconds.

const PLIES = 80;
const SEARCH = { game: "xiangqi", player: "model:site,sims=400" };

async function timed(work) {
  const started = performance.now();
  await work();
  return performance.now() - started;
}

const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/** A game of legal moves that is the same in every run, and the legal moves at each of the first side's turns. */
async function turnsOf(site, game) {
  const { Thread } = await import(`/${site}/thread.js`);
  const rules = new Thread();
  const turns = [];
  for (let moves = []; moves.length < PLIES; ) {
    const legal = (await rules.call("describe", { game, moves })).legal.map((move) => move.id);
    if (!legal.length) break;
    if (moves.length % 2 === 0) turns.push({ moves, legal });
    moves = [...moves, legal[(7 * moves.length + 3) % legal.length]];
  }
  return turns;
}

/** These two return a function that asks a site's model for a move. */
async function inWorker(site, precision) {
  const { Thread } = await import(`/${site}/thread.js`);
  const model = new Thread(precision);
  return (request) => model.call("ask", request);
}

async function onThisThread(site, precision) {
  const { download, instantiate } = await import(`/${site}/module.js`);
  const { ask } = await instantiate(await WebAssembly.compile(await download("herd.wasm")), precision);
  return (request) => {
    const answer = ask(request);
    if (answer.error) throw new Error(answer.error);
    return answer;
  };
}

/** A player takes a turn, and returns the legal moves' probabilities. */
const herd = (ask) => async ({ moves }) => {
  const { candidates } = await ask({ game: "chess", moves, player: "model:site" });
  return Object.fromEntries(candidates.map(({ move, probability }) => [move.id, probability]));
};

/** It runs on the page's own thread. */
async function transformers(precision) {
  const { AutoModelForCausalLM, AutoTokenizer, DynamicCache, env, ones, softmax } = await import(
    "/node_modules/@huggingface/transformers/dist/transformers.min.js"
  );
  Object.assign(env, { allowRemoteModels: false, allowLocalModels: true, localModelPath: "/", useBrowserCache: false, useWasmCache: false });
  const runtime = "/node_modules/onnxruntime-web/dist/ort-wasm-simd-threaded";
  Object.assign(env.backends.onnx.wasm, { numThreads: 1, wasmPaths: { mjs: `${runtime}.mjs`, wasm: `${runtime}.wasm` } });
  const tokenizer = await AutoTokenizer.from_pretrained("peer");
  const model = await AutoModelForCausalLM.from_pretrained("peer", { device: "wasm", dtype: { f32: "fp32", int8: "q8" }[precision] });
  const { vocab } = (await (await fetch("/peer/tokenizer.json")).json()).model;
  let cache = null;
  return (keepsCache) =>
    async ({ moves, legal }) => {
      const words = ["1-0", ...moves];
      const past_key_values = keepsCache && moves.length ? cache : undefined;
      const { input_ids } = tokenizer((past_key_values ? words.slice(-2) : words).join(" "));
      const { logits, ...present } = await model({ input_ids, attention_mask: ones([1, words.length]), past_key_values });
      cache = new DynamicCache(Object.fromEntries(Object.entries(present).map(([name, tensor]) => [name.replace("present", "past_key_values"), tensor])));
      const probabilities = softmax(legal.map((move) => logits.data[vocab[move]]));
      return Object.fromEntries(legal.map((move, index) => [move, probabilities[index]]));
    };
}

/** The median time of a move for each player, and how far its probabilities are from Herd's. */
export async function besideTransformers(precision, runs) {
  const site = `llama-${precision}`;
  const turns = await turnsOf(site, "chess");
  const peer = await transformers(precision);
  // Reading the whole game takes so long that a few turns must stand for all.
  const players = [
    { name: "Herd, on the page's thread", play: herd(await onThisThread(site, precision)), turns },
    { name: "Herd, through its worker", play: herd(await inWorker(site, precision)), turns },
    { name: "Transformers.js, keeping its cache", play: peer(true), turns },
    { name: "Transformers.js, reading the game anew", play: peer(false), turns: turns.slice((turns.length >> 1) - 1).slice(0, 3) },
  ].map((player) => ({ ...player, times: [], answers: new Map() }));
  // The first run is not timed, so that the browser has optimised every player's code.
  for (let run = 0; run <= runs; run++) {
    for (const { play, turns, times, answers } of players) {
      for (const turn of turns) {
        const time = await timed(async () => answers.set(turn, await play(turn)));
        if (run > 0) times.push(time);
      }
    }
  }
  const gap = ([turn, answer]) => turn.legal.map((move) => Math.abs(answer[move] - players[0].answers.get(turn)[move]));
  return players.map(({ name, times, answers }) => ({ name, time: median(times), gap: Math.max(...[...answers].flatMap(gap)) }));
}

async function slowestSearch(ask) {
  const turns = await turnsOf("default", SEARCH.game);
  const times = [];
  // Each position is far from the one before, so that little of a search is kept for the next.
  for (const { moves } of turns.filter((_, turn) => turn % 8 === 0)) times.push(await timed(() => ask({ ...SEARCH, moves })));
  return Math.max(...times);
}

/** On the site's own page, which has just been opened. */
export async function asPlayed() {
  const ready = await new Promise((resolve) =>
    new PerformanceObserver((marks) => resolve(marks.getEntries()[0].startTime)).observe({ type: "mark", buffered: true }),
  );
  const { backend } = await import("/default/site.js");
  let pause = 0;
  let ticked = performance.now();
  const ticker = setInterval(() => {
    pause = Math.max(pause, performance.now() - ticked);
    ticked = performance.now();
  });
  const search = await slowestSearch(backend.ask);
  clearInterval(ticker);
  return { ready, search, pause };
}

/** Chromium throttles only a page's own thread, so here the module runs on that. */
export async function onThePagesThread() {
  let ask;
  const ready = await timed(async () => (ask = await onThisThread("default", "int8")));
  return { ready, search: await slowestSearch(ask) };
}
