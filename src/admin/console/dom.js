// Builds elements. Strings become text nodes, so nothing that a user wrote is ever markup.

/** @typedef {Node | string} Child */
/** @typedef {"good" | "warn" | "bad" | ""} Tone */

/** @type {WeakMap<Element, string>} */
const drawn = new WeakMap();

/**
 * @template {Element} T
 * @param {string} id
 * @param {new () => T} kind
 */
export function byId(id, kind) {
  const found = document.getElementById(id);
  if (!(found instanceof kind)) throw new Error(`the page has no ${kind.name} #${id}`);
  return found;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {Child[]} children
 */
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/**
 * Fills `parent` only if `data` has changed, which spares the reader's selection and focus.
 * @param {Element} parent
 * @param {unknown} data
 * @param {() => Child[]} build
 */
export function redraw(parent, data, build) {
  const key = JSON.stringify(data);
  if (drawn.get(parent) === key) return;
  drawn.set(parent, key);
  parent.replaceChildren(...build());
}

/**
 * Gives a badge or a notice its text and colour. With no text it is hidden.
 * @param {HTMLElement} target
 * @param {string} text
 * @param {Tone} tone
 */
export function announce(target, text, tone = "") {
  target.hidden = text === "";
  if (target.textContent !== text) target.textContent = text;
  for (const each of ["good", "warn", "bad"]) target.classList.toggle(each, each === tone);
}

/** @type {(text: string, tone?: Tone) => HTMLElement} */
export const badge = (text, tone = "") => element("span", { className: `badge ${tone}` }, text);

/** @type {(text: string) => HTMLElement} */
export const id = (text) => element("code", { className: "id", title: text }, text);

/** @type {(text: string) => HTMLElement} */
export const empty = (text) => element("p", { className: "empty" }, text);

/** @type {(name: string, ...value: Child[]) => HTMLElement[]} */
export const fact = (name, ...value) => [element("dt", {}, name), element("dd", {}, ...value)];

/**
 * The local time of day, with the date unless it is today.
 * @param {string} at RFC 3339
 */
export function time(at) {
  const date = new Date(at);
  const clock = date.toLocaleTimeString([], { hourCycle: "h23" });
  const today = date.toDateString() === new Date().toDateString();
  return element("time", { dateTime: at, title: at }, today ? clock : `${date.toLocaleDateString()} ${clock}`);
}

/**
 * @param {string[]} headings
 * @param {Child[][]} rows
 */
export function table(headings, rows) {
  /** @type {(tag: "th" | "td", cells: Child[]) => HTMLElement} */
  const row = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  const body = element("tbody", {}, ...rows.map((cells) => row("td", cells)));
  return element("table", {}, element("thead", {}, row("th", headings)), body);
}

/** @type {(error: unknown) => string} */
export const reasonOf = (error) => (error instanceof Error ? error.message : String(error));
