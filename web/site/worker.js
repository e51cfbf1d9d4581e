// Runs the module away from the page's thread. The first message starts it, and each later one is a call.

import { instantiate } from "./module.js";

let started;

self.onmessage = async ({ data, ports: [reply] }) => {
  try {
    started ??= instantiate(data.module, data.precision);
    const calls = await started;
    reply.postMessage(data.name ? calls[data.name](data.request) : {});
  } catch (failure) {
    reply.postMessage({ error: failure.message, isBroken: true });
  }
};
