// The changes of a view, as docs/real-time.md describes them.

/**
 * Gives the changed value. `old` stays as it is, and shares with the result what has not changed.
 * @param {any} old
 * @param {any} change
 * @returns {any}
 */
export function applyChange(old, change) {
  if (typeof old === "number" && typeof change === "number") return old + change;
  if (!Array.isArray(change)) return change;
  if (change.length === 1) return change[0];
  const isList = Array.isArray(old);
  const keys = isList ? [] : Object.keys(old).sort();
  /** @type {Map<string | number, any>} */
  const entries = isList ? new Map(old.entries()) : new Map(Object.entries(old));
  for (let at = 0; at < change.length; at += 2) {
    const [place, inner] = [change[at], change[at + 1]];
    if (typeof place === "string" || place >= 0) {
      const key = isList || typeof place === "string" ? place : keys[place];
      entries.set(key, applyChange(entries.get(key), inner));
    } else if (isList) {
      return [...entries.values()].slice(0, -1 - place);
    } else {
      entries.delete(keys[-1 - place]);
    }
  }
  return isList ? [...entries.values()] : Object.fromEntries(entries);
}
