// A service worker that keeps every file of the site. The export puts VERSION and FILES before this text, so a
// changed site has a changed worker, which the browser then installs.

const { scope } = self.registration;
// Several sites may share a host, and with it the names of caches.
const prefix = `herd ${scope} `;
const current = prefix + VERSION;

/** During an upload, a host may still have the old weights. Then the install fails, and a later visit tries again. */
async function keep(cache, [name, integrity]) {
  const response = await fetch(name, { cache: "no-cache", integrity });
  if (!response.ok) throw new Error(`${name} could not be loaded (${response.status})`);
  // Some hosts redirect index.html, and a page cannot be opened from a response that remembers that.
  await cache.put(name, new Response(response.body, response));
}

async function install() {
  const cache = await caches.open(current);
  await Promise.all(FILES.map((file) => keep(cache, file)));
  await self.skipWaiting();
}

async function activate() {
  const outdated = (await caches.keys()).filter((name) => name.startsWith(prefix) && name !== current);
  await Promise.all(outdated.map((name) => caches.delete(name)));
  await self.clients.claim();
}

async function respond(request) {
  const address = request.url.split(/[?#]/)[0];
  const kept = await caches.match(address === scope ? "index.html" : address, { cacheName: current, ignoreVary: true });
  return kept ?? fetch(request);
}

self.addEventListener("install", (event) => event.waitUntil(install()));
self.addEventListener("activate", (event) => event.waitUntil(activate()));
self.addEventListener("fetch", (event) => {
  if (event.request.method === "GET") event.respondWith(respond(event.request));
});
