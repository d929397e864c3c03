// The chart of connections per hub, drawn from the samples that this page has taken.

import { byId, element, redraw } from "./dom.js";

const WINDOW_SECONDS = 120;
const TICK_SECONDS = 30;
const COLOURS = 5;
const MARGIN = { top: 10, right: 6, bottom: 24, left: 46 };
/** Hubs often have equal counts. This many pixels between their lines keep each visible. */
const SPREAD = 2.5;

const chart = byId("chart", SVGSVGElement);
const legend = byId("legend", HTMLElement);

/** @type {{ at: number, connections: Record<string, number> }[]} */
let samples = [];

/** @param {Record<string, number>} connections */
export function plot(connections) {
  const now = performance.now() / 1000;
  samples = [...samples.filter(({ at }) => now - at <= WINDOW_SECONDS), { at: now, connections }];
  redraw(legend, connections, () =>
    Object.entries(connections).map(([hub, count], index) =>
      element("li", { className: series(index) }, `${hub} `, element("b", {}, count.toLocaleString())),
    ),
  );

  const { width, height } = chart.getBoundingClientRect();
  const [left, right, bottom] = [MARGIN.left, width - MARGIN.right, height - MARGIN.bottom];
  const top = ceiling(Math.max(...samples.flatMap((sample) => Object.values(sample.connections))));
  const x = (/** @type {number} */ age) => right - (age / WINDOW_SECONDS) * (right - left);
  const y = (/** @type {number} */ count) => bottom - (count / top) * (bottom - MARGIN.top);

  const shapes = [0, top / 2, top].flatMap((count) => [
    shape("line", { x1: left, x2: right, y1: y(count), y2: y(count) }),
    shape("text", { x: left - 8, y: y(count) + 4, "text-anchor": "end" }, count.toLocaleString()),
  ]);
  for (let age = 0; age <= WINDOW_SECONDS; age += TICK_SECONDS) {
    const place = { x: x(age), y: height - 4, "text-anchor": age ? "middle" : "end" };
    shapes.push(shape("text", place, age ? `−${age} s` : "now"));
  }
  Object.keys(connections).forEach((hub, index, hubs) => {
    const shift = (index - (hubs.length - 1) / 2) * SPREAD;
    const points = samples.map((it) => `${x(now - it.at)},${y(it.connections[hub] ?? 0) + shift}`);
    shapes.push(shape("polyline", { class: series(index), points: points.join(" ") }));
  });
  chart.replaceChildren(...shapes);
}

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
 */
function shape(tag, attributes, text = "") {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  made.textContent = text;
  return made;
}
