// Draws the page that the address names, inside the header and the sign-in form.

import { dismiss } from "./actions.js";
import * as address from "./address.js";
import { hasToken, keepToken } from "./api.js";
import { byId, draw, element, visible } from "./dom.js";
import { keepDrawing, redraw } from "./feeds.js";
import { banList, roomList, userList } from "./lists.js";
import { nodeList, nodePage } from "./nodes.js";
import { overview } from "./overview.js";
import { changePlace, restorePlace } from "./places.js";
import { roomPage } from "./room.js";
import { condition, follow, isStale, server, signOut } from "./server.js";
import { userCard } from "./user.js";
import { notice } from "./widgets.js";

/** @import { Status } from "./api.js" */
/** @import { Child } from "./dom.js" */

/** @type {{ page: string, name: string, show: (id: string, status: Status) => Child[] }[]} */
const PAGES = [
  { page: "", name: "Overview", show: (_, status) => overview(status) },
  { page: "users", name: "Users", show: (id) => [id ? userCard(id) : userList()] },
  { page: "rooms", name: "Rooms", show: (id) => [id ? roomPage(id) : roomList()] },
  { page: "bans", name: "Bans", show: () => [banList()] },
  { page: "nodes", name: "Nodes", show: (id) => [id ? nodePage(id) : nodeList()] },
];

const part = (/** @type {string} */ name) => byId(name, HTMLElement);
const [tokenField, userField] = ["token", "user-id"].map((name) => byId(name, HTMLInputElement));

function drawAll() {
  changePlace();
  const { status, needsToken } = server;
  const { page, id } = address.current();
  const shown = PAGES.find((it) => it.page === page);
  const { state, tone, notice: problem } = condition();

  document.title = visible(`${[shown?.name, id].filter(Boolean).join(" ")} · oneseat`);
  draw(Object.assign(part("state"), { className: `badge ${tone}` }), state);
  draw(Object.assign(part("problem"), { className: `notice ${tone}`, hidden: !problem }), problem);
  part("find").hidden = !status;
  part("sign-out").hidden = !hasToken();
  const asksAnew = needsToken && part("sign-in").hidden;
  part("sign-in").hidden = !needsToken;
  if (asksAnew) {
    dismiss();
    tokenField.focus();
  }

  const links = PAGES.map((it) =>
    element("a", { href: address.to(it.page), ariaCurrent: it === shown ? "page" : null }, it.name),
  );
  draw(part("pages"), ...(status ? links : []));
  part("page").classList.toggle("stale", isStale());
  draw(part("page"), ...(status ? (shown?.show(id, status) ?? [notice("bad", "There is no such page.")]) : []));
  restorePlace();
}

part("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  keepToken(tokenField.value);
  tokenField.value = "";
  void follow();
  redraw();
  part("page").focus();
});

part("sign-out").addEventListener("click", () => {
  signOut();
  redraw();
});

part("find").addEventListener("submit", (event) => {
  event.preventDefault();
  const user = userField.value.trim();
  userField.value = "";
  if (user) location.hash = address.to("users", user);
});

window.addEventListener("hashchange", () => {
  dismiss();
  redraw();
});

document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
  event.preventDefault();
  userField.focus();
});

keepDrawing(drawAll);
void follow();
