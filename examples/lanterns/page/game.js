// The page: it steers, and draws the latest view. The client package does the rest.

import { Client } from "oneseat-client";

/** @import { Hubs, Sight } from "./hubs.js" */

const [form] = document.getElementsByTagName("form");
const [nameField] = document.getElementsByTagName("input");
const [scores] = document.getElementsByTagName("ol");
const [status] = document.getElementsByTagName("p");
const [canvas] = document.getElementsByTagName("canvas");
const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));

const COLOURS = ["#ff8f70", "#6ec6ff", "#c79bff", "#8fe388"];
/** @type {Record<string, [number, number]>} */
const KEYS = {
  ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1],
  KeyA: [-1, 0], KeyD: [1, 0], KeyW: [0, -1], KeyS: [0, 1],
};

/** @type {import("oneseat-client").Hub<Hubs["lanterns"]> | undefined} */
let hub;
/** @type {Sight | undefined} */
let sight;
/** @type {number | undefined} */
let cave;
let heading = [0, 0];
/** Where each miner is drawn, which trails where they are. @type {Map<string, number[]>} */
const drawn = new Map();
/** @type {Set<string>} */
const pressed = new Set();

function connect() {
  const name = nameField.value;
  sessionStorage.setItem("name", name);
  nameField.disabled = true;
  const token = async () => (await fetch(`/dev/token?user=${encodeURIComponent(name)}`)).text();
  /** @type {Client<Hubs>} */
  const client = new Client({ url: location.origin, token });
  const lanterns = client.hub("lanterns");
  lanterns.onView("cave", show);
  lanterns.on("Lost", () => say("The cave has collapsed. Play again."));
  lanterns.onState((state, error) => {
    if (state === "loggedOut") say("You are playing in another tab now.");
    else if (state === "stopped") say(`Disconnected. ${error?.message ?? ""}`);
    else say(state === "connected" ? "Connected." : "Reconnecting…");
  });
  return lanterns;
}

/** @param {string} text */
function say(text) {
  if (status.textContent !== text) status.textContent = text;
}

/**
 * @param {Sight | null} view
 * @param {number} id
 */
function show(view, id) {
  const hasArrived = cave === undefined;
  cave = view ? id : undefined;
  if (!view) return;
  sight = view;
  if (hasArrived) hub?.send("Steer", id, heading[0], heading[1]);
  const ranking = Object.entries(view.scores).sort((one, other) => other[1] - one[1]);
  scores.replaceChildren(
    ...ranking.map(([name, gems]) => {
      const item = document.createElement("li");
      [item.textContent, item.style.color] = [`${name}: ${gems}`, colourOf(name)];
      return item;
    }),
  );
  const winners = ranking.filter(([, gems]) => gems === ranking[0][1]).map(([name]) => name);
  say(view.seconds > 0 ? `${view.seconds} s left` : `${winners.join(" and ")} won. Play again?`);
}

/** @param {string} name */
function colourOf(name) {
  return COLOURS[Object.keys(sight?.scores ?? {}).sort().indexOf(name)];
}

/** @param {number[]} wanted */
function steer(wanted) {
  const [x, y] = wanted.map(Math.sign);
  if (x === heading[0] && y === heading[1]) return;
  heading = [x, y];
  if (cave !== undefined) hub?.send("Steer", cave, x, y);
}

/**
 * @param {number[]} at
 * @param {number} radius
 * @param {string} inner
 * @param {string} outer
 */
function disc([x, y], radius, inner, outer = inner) {
  const fill = pen.createRadialGradient(x, y, 0, x, y, radius);
  fill.addColorStop(0, inner);
  fill.addColorStop(1, outer);
  pen.fillStyle = fill;
  pen.beginPath();
  pen.arc(x, y, radius, 0, 2 * Math.PI);
  pen.fill();
}

/** @param {number} time */
function draw(time) {
  requestAnimationFrame(draw);
  pen.clearRect(0, 0, 1000, 1000);
  if (!sight) return;
  for (const name of drawn.keys()) if (!Object.hasOwn(sight.miners, name)) drawn.delete(name);
  for (const [name, at] of Object.entries(sight.miners)) {
    const place = (drawn.get(name) ?? at).map((old, axis) => old + (at[axis] - old) * 0.3);
    drawn.set(name, place);
    if (name === nameField.value) disc(place, 230 + 4 * Math.sin(time / 130), "#ffcf6e55", "#ffcf6e00");
    disc(place, 30 + sight.scores[name] * 5, `${colourOf(name)}77`, `${colourOf(name)}00`);
    disc(place, 17, "#fff", colourOf(name));
    Object.assign(pen, { fillStyle: colourOf(name), font: "24px system-ui", textAlign: "center" });
    pen.fillText(name, place[0], place[1] - 30);
  }
  for (const [id, at] of Object.entries(sight.gems)) {
    disc(at, 22 + 5 * Math.sin(time / 200 + Number(id)), "#5ff5d866", "#5ff5d800");
    disc(at, 8, "#fff", "#5ff5d8");
  }
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  const action = /** @type {HTMLButtonElement} */ (event.submitter).value === "Watch" ? "Watch" : "Play";
  hub ??= connect();
  hub.invoke(action).then(
    () => cave ?? say("Finding rivals…"),
    (error) => say(error.message.split("Exception: ").at(-1)),
  );
});

/** @param {KeyboardEvent} event */
function onKey(event) {
  if (!(event.code in KEYS) || event.target === nameField) return;
  event.preventDefault();
  if (event.type === "keydown") pressed.add(event.code);
  else pressed.delete(event.code);
  steer([0, 1].map((axis) => [...pressed].reduce((sum, key) => sum + KEYS[key][axis], 0)));
}
addEventListener("keydown", onKey);
addEventListener("keyup", onKey);
addEventListener("blur", () => {
  pressed.clear();
  steer([0, 0]);
});
canvas.addEventListener("pointerup", () => steer([0, 0]));
canvas.addEventListener("pointermove", ({ buttons, offsetX, offsetY }) => {
  const me = drawn.get(nameField.value);
  const towards = [offsetX, offsetY].map((at) => (at * 1000) / canvas.clientWidth);
  if (me && buttons) steer(towards.map((at, axis) => Math.trunc((at - me[axis]) / 25)));
});

nameField.value = sessionStorage.getItem("name") ?? "";
if (nameField.value) hub = connect();
requestAnimationFrame(draw);
