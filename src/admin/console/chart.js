// The chart of connections per hub, drawn from the samples that this page has taken.

import { element } from "./dom.js";

/** @import { Status } from "./api.js" */

/** @typedef {{ at: number, node: string, connections: Record<string, number> }} Sample */

const WINDOW_SECONDS = 120;
const TICK_SECONDS = 30;
/** Samples further apart than this are not joined by a line. */
const GAP_SECONDS = 3;
const COLOURS = 5;
const HEIGHT = 130;
/** Hubs often have equal counts. This many pixels between their lines keep each visible. */
const SPREAD = 2.5;

/** @type {Sample[]} */
let samples = [];

const now = () => Date.now() / 1000;

/** @param {Status} status */
export function record({ node, connections }) {
  samples = [...recent(), { at: now(), node, connections }];
}

/** @param {Record<string, number>} connections The latest counts. */
export function chart(connections) {
  const [hubs, shown] = [Object.keys(connections), recent()];
  const top = ceiling(Math.max(...shown.flatMap((sample) => Object.values(sample.connections))));
  const y = (/** @type {number} */ count) => HEIGHT * (1 - count / top);

  const axes = [0, top / 2, top].flatMap((count) => [
    shape("line", { x1: 0, x2: "100%", y1: y(count), y2: y(count) }),
    shape("text", { x: -8, y: y(count) + 4, "text-anchor": "end" }, count.toLocaleString()),
  ]);
  for (let age = 0; age <= WINDOW_SECONDS; age += TICK_SECONDS) {
    const x = `${100 - (100 * age) / WINDOW_SECONDS}%`;
    axes.push(shape("text", { x, y: HEIGHT + 20, "text-anchor": age ? "middle" : "end" }, age ? `−${age} s` : "now"));
  }
  const lines = hubs.map((hub, index) => {
    const shift = (index - (hubs.length - 1) / 2) * SPREAD;
    const steps = shown.map((it, position) => {
      const before = shown[position - 1];
      const continues = before?.node === it.node && it.at - before.at <= GAP_SECONDS;
      return `${continues ? "L" : "M"}${(it.at - now()).toFixed(1)},${y(it.connections[hub] ?? 0) + shift}`;
    });
    return shape("path", { class: series(index), d: steps.join(" ") });
  });
  const plot = { viewBox: `${-WINDOW_SECONDS} 0 ${WINDOW_SECONDS} ${HEIGHT}`, preserveAspectRatio: "none" };
  const label = "Connections per hub over the last two minutes";
  const whole = { height: HEIGHT, width: "100%", role: "img", "aria-label": label };
  const legend = hubs.map((hub, index) =>
    element("li", { className: series(index) }, `${hub} `, element("b", {}, connections[hub].toLocaleString())),
  );
  return [
    element("div", { className: "chart" }, shape("svg", whole, ...axes, shape("svg", plot, ...lines))),
    element("ul", { className: "legend" }, ...legend),
  ];
}

const recent = () => samples.filter(({ at }) => now() - at <= WINDOW_SECONDS);

/** @type {(index: number) => string} */
const series = (index) => `series-${index % COLOURS}`;

/**
 * A round number, no less than `most`, whose half is whole.
 * @param {number} most
 */
function ceiling(most) {
  const power = 10 ** Math.floor(Math.log10(Math.max(most, 1)));
  return 2 * power * Math.max(1, Math.ceil(most / (2 * power)));
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {(Node | string)[]} children
 */
function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  made.append(...children);
  return made;
}
