// The id of this running copy of the game.

const KEY = "oneseat-instance";

/** @type {string | undefined} */
let ofThisPage;

/**
 * In a browser the id lasts over a reload, and differs between tabs. A duplicated tab gets a copy
 * of `sessionStorage`, so the id is there only while its page is not running.
 * @returns {string}
 */
export function instanceId() {
  if (typeof document === "undefined") return randomId();
  if (ofThisPage) return ofThisPage;
  const id = (ofThisPage = withStorage((storage) => storage.getItem(KEY)) ?? randomId());
  const take = () => withStorage((storage) => storage.removeItem(KEY));
  take();
  addEventListener("pageshow", take);
  addEventListener("pagehide", () => withStorage((storage) => storage.setItem(KEY, id)));
  return id;
}

/** `crypto.randomUUID` exists only on secure origins. */
function randomId() {
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}

/**
 * A sandboxed frame may have no storage. Each load of it is then a new instance.
 * @template T
 * @param {(storage: Storage) => T} use
 */
function withStorage(use) {
  try {
    return use(sessionStorage);
  } catch {
    return undefined;
  }
}
