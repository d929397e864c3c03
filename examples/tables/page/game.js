// The lobby and the table. The server sends the whole table after each change.

import { Client } from "oneseat-client";

/**
 * @typedef {(number | null)[]} Board
 * @typedef {{ user: string, wins: number | null, away: boolean }} Seat
 * @typedef {{ name: string, game: string | null, seats: Seat[], board: Board, turn: number | null,
 *   secondsLeft: number }} View
 * @typedef {{ players: string[], winner: string | null, how: string, board: Board }} Result
 * @typedef {{ id: number, summary: { name: string, state: string, players: number } }} Listed
 */

const MARKS = ["✕", "○"];
const LINES = [[0, 1, 2], [3, 4, 5], [6, 7, 8], [0, 3, 6], [1, 4, 7], [2, 5, 8], [0, 4, 8], [2, 4, 6]];
const LIST_MS = 2000;
const MAX_CHAT_LINES = 50;

/**
 * What outlasts a reload: who is logged in, and the game whose result they have yet to put away.
 * @type {Storage & { user?: string, game?: string }}
 */
const kept = sessionStorage;

/** @type {ReturnType<Client["hub"]>} */
let hub;
/** Set while this connection sits at a table. @type {View | null} */
let table = null;
let turnEnds = 0;
/** The id after which the list's current page begins. @type {number | null} */
let after = null;

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** Strings become text, never markup. @param {string} tag @param {(Node | string)[]} children */
function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

/** Unlike `disabled`, this lets a button keep the focus. @param {Element} button @param {unknown} isEnabled */
const enable = (button, isEnabled) => void (button.ariaDisabled = String(!isEnabled));

/** @param {string} label @param {() => void} act */
function button(label, act) {
  const made = element("button", label);
  made.onclick = () => made.ariaDisabled === "true" || act();
  return made;
}

/** @param {string} text */
const notify = (text) => void (byId("notice").textContent = text);

/** @param {Error | undefined} error */
const reasonOf = (error) => error?.message.split(/Exception: |closed with an error\. /).at(-1) ?? "";

/** Gives whether the call succeeded. @param {string} method @param {unknown[]} values */
function call(method, ...values) {
  notify("");
  return hub.invoke(method, ...values).then(() => true, (error) => notify(reasonOf(error)));
}

/** @param {"login" | "lobby" | "table" | null} screen */
function show(screen) {
  for (const id of ["login", "lobby", "table"]) byId(id).hidden = id !== screen;
  if (screen === "lobby") listTables();
}

/** Changes the list in place, and not under a pressed button, so that no click or focus is lost. */
async function listTables() {
  if (byId("lobby").hidden || hub.state !== "connected") return;
  /** @type {{ entities: Listed[], next: number | null } | null} */
  const page = await hub.invoke("List", after).catch(() => null);
  const list = byId("tables");
  if (!page || list.matches(":active")) return;
  const listed = new Set(page.entities.map(({ id }) => `table-${id}`));
  for (const row of [...list.children]) if (!listed.has(row.id)) row.remove();
  for (const { id, summary } of page.entities) {
    const newRow = () => list.appendChild(element("li", element("span"), button("Sit", () => call("Sit", id))));
    const row = Object.assign(byId(`table-${id}`) ?? newRow(), { id: `table-${id}` });
    row.children[0].textContent = `${summary.name} (${summary.players}/2)`;
    enable(row.children[1], summary.state === "open");
  }
  byId("more").hidden = page.next === null && after === null;
  byId("more").onclick = () => ((after = page.next), listTables());
}

/** @param {View} view */
function showTable(view) {
  table = view;
  if (view.game) kept.game = view.game;
  turnEnds = Date.now() + view.secondsLeft * 1000;
  byId("name").textContent = view.name;
  showBoard(view.board, view.seats.map((it) => `${it.user}, wins: ${it.wins ?? "…"}${it.away ? " (away)" : ""}`));
  showTurn();
}

/** @param {Result} result */
function showResult({ players, winner, how, board }) {
  table = null;
  showBoard(board, players);
  const outcome = winner === null ? "A draw" : winner === kept.user ? "You won" : `${winner} won`;
  notify(`${outcome}, by ${how}.`);
  byId("turn").textContent = "The game is over.";
}

/** @param {Board} board @param {string[]} seats */
function showBoard(board, seats) {
  const won = LINES.filter(([a, b, c]) => board[a] !== null && board[a] === board[b] && board[a] === board[c]).flat();
  board.forEach((mark, index) => {
    const cell = byId("board").children[index];
    cell.textContent = mark === null ? "" : MARKS[mark];
    cell.ariaLabel = `Cell ${index + 1} ${cell.textContent}`.trim();
    cell.classList.toggle("won", won.includes(index));
    enable(cell, mark === null && isMyTurn());
  });
  byId("seats").replaceChildren(...seats.map((seat, index) => element("li", `${MARKS[index]} ${seat}`)));
  byId("leave").textContent = table ? "Leave" : "Back to the lobby";
  show("table");
}

const isMyTurn = () => table?.seats[table.turn ?? -1]?.user === kept.user;

function showTurn() {
  if (!table) return;
  const seconds = Math.max(0, Math.ceil((turnEnds - Date.now()) / 1000));
  const turn = `${isMyTurn() ? "Your" : "Their"} turn: ${seconds} s`;
  byId("turn").textContent = table.turn === null ? "Waiting for an opponent." : turn;
}

/** @param {string} line */
function chat(line) {
  byId("chat").prepend(element("li", line));
  byId("chat").children[MAX_CHAT_LINES]?.remove();
}

/** A real game gets its token from its own login service. @param {string} user */
async function fetchToken(user) {
  const answer = await fetch(`/dev/token?${new URLSearchParams({ user })}`).catch(() => null);
  if (answer?.ok) return answer.text();
  if (!answer || answer.status >= 500) throw new Error("The server cannot be reached. Try again.");
  throw new Error(answer.status === 404 ? "This page logs in through --dev." : await answer.text());
}

/** @param {string} user */
async function logIn(user) {
  if (!(await fetchToken(user).catch((error) => notify(error.message)))) return;
  connect((kept.user = user));
}

/** @param {string} user */
function connect(user) {
  show(null);
  hub = new Client({ url: location.origin, token: () => fetchToken(user) }).hub("play");
  hub.onState(async (state, error) => {
    if (state === "connected") {
      table = null;
      notify("");
      // If the seat was held, `Table` comes before this answer. If not, the game may have ended.
      const result = await hub.invoke("Result", kept.game ?? "").catch(() => null);
      if (table || hub.state !== "connected") return;
      return result?.players.includes(user) ? showResult(result) : show("lobby");
    }
    for (const cell of byId("board").children) enable(cell, false);
    if (state === "connecting" || state === "reconnecting") return notify("Reconnecting…");
    table = null;
    delete kept.user;
    byId("me").textContent = "";
    notify(state === "loggedOut" ? "You logged in elsewhere, or were removed." : reasonOf(error));
    show("login");
  });
  hub.on("Table", showTable);
  hub.on("Finished", showResult);
  hub.on("TableClosed", () => {
    table = null;
    notify("The table was closed.");
    show("lobby");
  });
  hub.on("Coins", (coins) => (byId("me").textContent = `${user}, coins: ${coins}`));
  hub.on("Said", (from, text) => chat(`${from}: ${text}`));
  hub.on("Champion", (champion, wins) => chat(`The champion is ${champion}. Wins: ${wins}`));
}

/** The text stays in its field unless `act` gives true. @param {string} id @param {(text: string) => unknown} act */
function onSubmit(id, act) {
  const form = /** @type {HTMLFormElement} */ (byId(id));
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (form.ariaBusy) return;
    const typed = form.text.value;
    form.ariaBusy = "true";
    if ((await act(typed.trim())) && form.text.value === typed) form.reset();
    form.ariaBusy = null;
  };
}

onSubmit("login", logIn);
onSubmit("open", (name) => call("Open", name));
onSubmit("say", async (text) => (await call("Say", text)) && (chat(`${kept.user}: ${text}`), true));
byId("board").append(...Array.from({ length: 9 }, (_, index) => button("", () => call("Play", index))));
byId("leave").onclick = async () => {
  // Leaving a game resigns it, and its result is then shown.
  if (table?.game) return call("Leave");
  if (table && !(await call("Leave"))) return;
  table = null;
  delete kept.game;
  notify("");
  show("lobby");
};
setInterval(listTables, LIST_MS);
setInterval(showTurn, 250);
if (kept.user) connect(kept.user);
