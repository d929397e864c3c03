// Builds elements, and changes the page to match them. Strings become text nodes, so nothing that
// a user wrote is ever markup.

/** @typedef {Node | string | false | null | undefined} Child The last three stand for nothing. */

const HANDLERS = /** @type {const} */ (["onclick", "oninput"]);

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
  const made = document.createElement(tag);
  Object.assign(made, properties);
  made.append(...nodes(children));
  return made;
}

/**
 * Names an element among its siblings, so that `draw` finds it again wherever it has moved.
 * @template {HTMLElement} T
 * @param {string | number} key
 * @param {T} made
 */
export function keyed(key, made) {
  made.dataset.key = String(key);
  return made;
}

/**
 * Makes `parent` hold what `children` show. Elements that are already there are changed in place,
 * which keeps the reader's focus, selection and scroll position.
 * @param {HTMLElement} parent
 * @param {Child[]} children
 */
export function draw(parent, ...children) {
  const focused = parent.contains(document.activeElement) ? document.activeElement : null;
  const fallback = focused?.closest("section");
  patchChildren(parent, nodes(children));
  if (focused && !focused.isConnected) (fallback?.isConnected ? fallback : parent).focus({ preventScroll: true });
}

/**
 * Spells out the characters that would reorder the text around them, as the commands do.
 * @param {string} text
 */
export const visible = (text) =>
  text.replace(/[\u202a-\u202e\u2066-\u2069]/g, (mark) => `\\u{${mark.charCodeAt(0).toString(16)}}`);

/** @type {(children: Child[]) => Node[]} */
const nodes = (children) =>
  children.flatMap((it) => (!it ? [] : typeof it === "string" ? new Text(visible(it)) : it));

/**
 * @param {Node} parent
 * @param {Node[]} wanted
 */
function patchChildren(parent, wanted) {
  const [present, next] = [byIdentity([...parent.childNodes]), byIdentity(wanted)];
  // Removing comes first, because a node that is moved loses the focus.
  for (const [identity, node] of present) if (!next.has(identity)) parent.removeChild(node);
  let place = parent.firstChild;
  for (const [identity, model] of next) {
    const node = present.get(identity) ?? model;
    if (node !== model) patch(node, model);
    if (node === place) place = place.nextSibling;
    else parent.insertBefore(node, place);
  }
}

/**
 * Identifies each node by its tag, its key, and its position among the siblings that share both.
 * @param {Node[]} siblings
 */
function byIdentity(siblings) {
  /** @type {Map<string, number>} */
  const counts = new Map();
  return new Map(
    siblings.map((node) => {
      const kind = `${node.nodeName} ${node instanceof HTMLElement ? node.dataset.key : ""}`;
      counts.set(kind, (counts.get(kind) ?? 0) + 1);
      return [`${counts.get(kind)} ${kind}`, node];
    }),
  );
}

/**
 * @param {Node} node
 * @param {Node} model
 */
function patch(node, model) {
  if (node.nodeValue !== model.nodeValue) node.nodeValue = model.nodeValue;
  if (!(node instanceof Element && model instanceof Element)) return;
  if (node instanceof HTMLInputElement && model instanceof HTMLInputElement) {
    // What the reader has typed stays, unless the field is given a new default.
    if (node.defaultValue !== model.defaultValue && node.value !== model.value) node.value = model.value;
  }
  for (const name of node.getAttributeNames()) if (!model.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of model.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  if (model instanceof HTMLElement) for (const name of HANDLERS) Object.assign(node, { [name]: model[name] });
  patchChildren(node, [...model.childNodes]);
}
