// Remembers where the reader was on each page of the browser's history, and puts them back there.
// The browser cannot, because a list is empty until its answer has come.

import { byId } from "./dom.js";

const page = byId("page", HTMLElement);

/** @typedef {{ top: number, link: string | null | undefined }} Place */

/** @type {Map<number, Place>} */
const places = new Map();
/** @type {Place | undefined} */
let wanted;
let entry = currentEntry();

history.scrollRestoration = "manual";

/** Call it before each drawing, since one can come between a new address and its `hashchange`. */
export function changePlace() {
  if (entry === currentEntry()) return;
  places.set(entry, { top: scrollY, link: document.activeElement?.getAttribute("href") });
  entry = currentEntry();
  wanted = places.get(entry);
  scrollTo(0, 0);
  page.focus({ preventScroll: true });
}

/** Call it after each drawing. */
export function restorePlace() {
  if (!wanted || page.querySelector(".loading")) return;
  const { top, link } = wanted;
  wanted = undefined;
  [...page.querySelectorAll("a")].find((it) => it.getAttribute("href") === link)?.focus({ preventScroll: true });
  scrollTo(0, top);
}

/** @returns {number} */
function currentEntry() {
  if (history.state === null) history.replaceState(Math.random(), "");
  return history.state;
}
