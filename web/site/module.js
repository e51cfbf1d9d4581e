// Calls into herd.wasm, whose side of this is web/play/src/exports.rs.

/** Returns the answer, or `{ error }` if the module refuses the input. */
function call(exports, name, input, ...numbers) {
  // An address is unsigned, and making room may replace the memory's buffer.
  const bytes = (length) => {
    const address = exports.buffer(length) >>> 0;
    return new Uint8Array(exports.memory.buffer, address, length);
  };
  bytes(input.length).set(input);
  return JSON.parse(new TextDecoder().decode(bytes(exports[name](...numbers))));
}

export async function download(name) {
  const response = await fetch(new URL(name, import.meta.url));
  if (!response.ok) throw new Error(`${name} could not be loaded (${response.status})`);
  return new Uint8Array(await response.arrayBuffer());
}

/** Given a precision, it also loads the model, which `ask` needs. */
export async function instantiate(module, precision) {
  const { exports } = await WebAssembly.instantiate(module);
  if (precision) {
    const { error } = call(exports, "load", await download("weights.safetensors"), Number(precision === "int8"));
    if (error) throw new Error(error);
  }
  const encoded = (request) => new TextEncoder().encode(JSON.stringify(request));
  return {
    describe: (request) => call(exports, "describe", encoded(request)),
    ask: (request) => call(exports, "ask", encoded(request), Math.random() * 2 ** 32),
  };
}
