// A worker that runs the module. One that has failed is replaced at the next call, so that trying again can help.

import { download } from "./module.js";

let compiled;

/** Not compiled while it streams, which would need the host to know the file's type. */
function compile() {
  compiled ??= download("herd.wasm").then((bytes) => WebAssembly.compile(bytes));
  compiled.catch(() => (compiled = null));
  return compiled;
}

export class Thread {
  #precision;
  #started = null;

  /** Given a precision, it also loads the model. */
  constructor(precision) {
    this.#precision = precision;
  }

  /** Resolves to a function that sends it a message, once it is ready. */
  start() {
    return (this.#started ??= this.#open());
  }

  async call(name, request) {
    const send = await this.start();
    return send({ name, request });
  }

  async #open() {
    const worker = new Worker(new URL("worker.js", import.meta.url), { type: "module" });
    let fail;
    const failed = new Promise((_, reject) => (fail = reject));
    failed.catch(() => {
      worker.terminate();
      this.#started = null;
    });
    worker.onerror = (event) => fail(new Error(event.message ?? "worker.js could not be loaded"));
    const send = (message) => {
      const { port1, port2 } = new MessageChannel();
      worker.postMessage(message, [port2]);
      return new Promise((resolve, reject) => {
        failed.catch(reject);
        port1.onmessage = ({ data }) => {
          port1.close();
          if (data.isBroken) fail(new Error(data.error));
          else if (data.error) reject(Object.assign(new Error(data.error), { isRefusal: true }));
          else resolve(data);
        };
      });
    };
    compile().catch(fail);
    await send({ module: await compile(), precision: this.#precision });
    return send;
  }
}
