// What is remembered between visits. Browsers refuse this where cookies are blocked, often in another site's frame.

/** Returns null if there is nothing. */
export function stored(key) {
  try {
    return localStorage.getItem(key);
  } catch {
    return null;
  }
}

export function store(key, value) {
  try {
    localStorage.setItem(key, value);
  } catch {
    // The game is in the address, so it goes on without this.
  }
}
