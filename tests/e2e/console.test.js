// An operator's everyday work in the console, against the real binary.

import assert from "node:assert/strict";
import { test } from "node:test";

import { openPage } from "./helpers/browser.js";
import {
  AS_OPERATOR, WITH_TOKEN, button, confirm, link, lookUp, openConsole, region, shows, signIn,
} from "./helpers/console.js";
import { login } from "./helpers/device.js";
import { eventually } from "./helpers/inbox.js";
import { values } from "./helpers/osu.js";
import { Oneseat, startServer } from "./helpers/server.js";

const hubs = ["metadata"];

async function logIn(server, device) {
  await button(device, "Log in").click();
  await shows(device, "logged in as 13");
  await server.metricReaches("oneseat_connections", 3);
}

test("in the playground a second login logs the first device out", async (t) => {
  const server = await startServer(t, ["--dev"]);
  const page = await openConsole(t, server);
  const [desktop, laptop, user] = ["Desktop", "Laptop", "User"].map((name) => region(page, name));
  await logIn(server, desktop);
  await shows(region(page, "This server"), "MetadataHub 1");

  await button(desktop, "Drop MetadataHub").click();
  await shows(desktop, "on 2 of 3 hubs");
  await shows(region(page, "This server"), "MetadataHub 0");
  await button(desktop, "Reconnect MetadataHub").click();
  await shows(desktop, "logged in as 13");
  assert.equal(await server.metric("oneseat_displacements_total"), 0);

  await logIn(server, laptop);
  await shows(desktop, "DisconnectRequested");
  await shows(desktop, "Displaced by another login.");
  await shows(user, /instance desktop-\w+ at 127.0.0.1 was displaced by instance laptop-/);
  await shows(region(page, "Recent displacements"), "laptop-");

  await logIn(server, desktop);
  await button(laptop, "Log in").waitFor();
  assert.equal(await server.metric("oneseat_displacements_total"), 2);
});

test("a playground device says why it is not logged in", async (t) => {
  const server = await startServer(t, ["--dev"]);
  await server.admin("/users/14/ban", { method: "PUT" });
  const page = await openConsole(t, server);
  const laptop = region(page, "Laptop");
  const tryAs = async (user, outcome) => {
    await page.getByLabel("Log in as user").fill(user);
    await button(laptop, "Log in").click();
    await shows(laptop, outcome);
  };
  await tryAs("14", "This user is banned.");
  await shows(region(page, "User"), "until lifted");
  await tryAs("a/b", /^The token's sub must be a plain 32-bit integer/);
  assert.equal(await laptop.locator(".good").count(), 0);

  await tryAs("13", "logged in as 13");
  server.signal("SIGKILL");
  await shows(laptop, /^The connection was lost\.$/);
  assert.equal(await laptop.locator(".good").count(), 0);
});

test("signing in and out", async (t) => {
  const off = await openConsole(t, await startServer(t));
  await shows(off.getByRole("alert"), "start the server with ONESEAT_ADMIN_TOKEN set");

  const server = await startServer(t, ["--publish-token", "backend"], WITH_TOKEN);
  const page = await openConsole(t, server);
  await signIn(page, "guess");
  await shows(page.getByRole("alert"), "the admin token is wrong");
  await signIn(page, "backend");
  await shows(page.getByRole("alert"), "may only publish");
  await signIn(page);
  await shows(page, "No login has displaced another yet.");
  assert.equal(await region(page, "Playground").count(), 0);

  await button(page, "Sign out").click();
  assert.equal(await page.getByRole("region").count(), 0);
  await page.reload();
  await shows(page, "signed out");
});

test("ids are text, and every action names the user on show", async (t) => {
  const server = await startServer(t, [], WITH_TOKEN);
  const [id, instance] = ["<img src=x>/50%?#", "<b>laptop</b>"];
  await login(t, server, 13, { hubs });
  const laptop = await login(t, server, 13, { hubs, instance });
  const page = await openConsole(t, server);
  await signIn(page);
  await shows(region(page, "Recent displacements"), instance);

  const user = region(page, "User");
  await lookUp(page, id);
  await button(user, `Ban user ${id}`).click();
  await page.getByLabel("Duration").selectOption("Other…");
  await page.getByLabel("How long").fill("soon");
  await confirm(page, `Ban user ${id}?`, "Ban");
  await shows(page.getByRole("dialog"), "Bad duration");
  await page.getByLabel("How long").fill("90 min");
  await confirm(page, `Ban user ${id}?`, "Ban");
  await shows(page, `User ${id} is banned until`);
  const [ban] = (await (await server.admin("/bans", { headers: AS_OPERATOR })).json()).items;
  assert.deepEqual([ban.id, Math.round((new Date(ban.until) - Date.now()) / 1_800_000)], [id, 3]);
  await page.reload();
  await shows(user, /^banned$/);
  assert.equal(await page.locator("main img, td b").count(), 0);

  await lookUp(page, "13 ");
  await shows(user, "online");
  await page.getByLabel("User id").fill("14");
  await button(user, "Kick user 13").click();
  await confirm(page, "Kick user 13?", "Kick");
  await shows(page, "Kicked user 13. Told 1 connection to log out.");
  await laptop.everyHubGets("DisconnectRequested");
  await shows(user, "was kicked by an operator");
});

test("a ban and a lift say what is true, and no id turns the sentence around", async (t) => {
  const server = await startServer(t, ["--dev"]);
  const [id, spelled] = ["a\u202eb", "a\\u{202e}b"];
  await server.admin(`/users/${encodeURIComponent(id)}/ban`, { method: "PUT" });
  const page = await openConsole(t, server, { url: `${server.adminUrl}/#/bans` });
  await button(page, "Ban a user").click();
  await page.getByLabel("User to ban").fill(id);
  await confirm(page, "Ban a user", "Ban");
  await shows(page, `User ${spelled} is banned until`);
  await shows(page, "This replaces a ban that lasted until lifted.");

  await page.getByRole("button", { name: "Lift user" }).click();
  await server.admin(`/users/${encodeURIComponent(id)}/ban`, { method: "DELETE" });
  await confirm(page, `Lift the ban of user ${spelled}?`, "Lift");
  await shows(page, `User ${spelled} was not banned.`);
});

test("the overview shows an outside service's fault, and what waits for it", async (t) => {
  const server = await startServer(t, ["--dev"]);
  const page = await openConsole(t, server);
  const status = await (await server.admin("/status")).json();
  status.services = [
    { name: "MySQL", fault: "the server is read-only", unstored: 12 },
    { name: "S3", fault: null, unstored: 0 },
  ];
  await page.route("**/status*", (route) => route.fulfill({ json: status }));
  await shows(region(page, "Outside services"), /MySQLfailing12 waitingthe server is read-only/);
  await shows(region(page, "Outside services"), /S3workingnothing/);
});

test("signing in keeps the focus, and going back finds a list as it was left", async (t) => {
  const server = await startServer(t, [], WITH_TOKEN);
  const ban = (user) => server.admin(`/users/${user}/ban`, { method: "PUT", headers: AS_OPERATOR });
  await Promise.all(Array.from({ length: 50 }, (_, n) => ban(n + 1)));
  const page = await openConsole(t, server, { url: `${server.adminUrl}/#/bans` });
  await signIn(page);
  await link(page, "45").scrollIntoViewIfNeeded();
  assert.equal(await page.evaluate("document.activeElement.id"), "page");
  const top = await page.evaluate("scrollY");
  assert.ok(top > 0);

  await link(page, "45").click();
  await shows(region(page, "User"), "until lifted");
  await page.goBack();
  await link(page, "45").waitFor();
  assert.deepEqual(await page.evaluate("[scrollY, document.activeElement.textContent]"), [top, "45"]);
});

test("on a phone, an operator pages, searches, revokes a token and lifts that", async (t) => {
  const server = await startServer(t, [], WITH_TOKEN);
  const devices = await Promise.all(Array.from({ length: 52 }, (_, n) => login(t, server, n + 1, { hubs })));
  const page = await openConsole(t, server, { width: 360 });
  const fits = async () => assert.equal(await page.evaluate("document.documentElement.scrollWidth"), 360);
  await signIn(page);
  await link(page, "Users").click();
  await link(page, "Next page").click();
  await page.reload();
  await link(page, "52").waitFor();
  assert.deepEqual(await page.locator("tbody a").allTextContents(), ["51", "52"]);
  await page.getByRole("searchbox").fill("7");
  await shows(page, "5 found");
  await fits();

  await link(page, "17").click();
  await page.getByRole("button", { name: "Revoke token" }).click();
  await button(page.getByRole("dialog"), "Revoke").click();
  await devices[16].everyHubGets("DisconnectRequested");
  await shows(page, "token revoked by an operator");
  await fits();
  await page.goBack();
  assert.equal(await page.getByRole("searchbox").inputValue(), "7");

  await link(page, "Bans").click();
  await page.getByRole("button", { name: "Lift token" }).click();
  await button(page.getByRole("dialog"), "Lift").click();
  await shows(page, "no token is revoked");
  await devices[16].connect("metadata");
});

test("a room shows its name, state and members, and nowhere its password", async (t) => {
  const server = await startServer(t, [], WITH_TOKEN);
  const [name, password] = ["<i>Friday</i> lobby", "hunter2"];
  const [host, guest] = await Promise.all([13, 14].map((user) => login(t, server, user, { protocol: "json" })));
  const wanted = values("json").newRoom(name);
  wanted.settings.password = password;
  const { roomId } = await host.multiplayer.invoke("CreateRoom", wanted);
  await guest.multiplayer.invoke("JoinRoomWithPassword", roomId, password);

  const read = async (path) => (await server.admin(path, { headers: AS_OPERATOR })).text();
  for (const path of ["/rooms", `/rooms/${roomId}`]) assert.ok(!(await read(path)).includes(password));
  assert.deepEqual(JSON.parse(await read(`/rooms?search=${password}`)).items, []);
  const command = new Oneseat(t, ["room", `${roomId}`, "--admin-url", server.adminUrl], WITH_TOKEN);
  for (const line of [name, /^State +Open/, /^14 +connected/]) await command.logged(line);

  const page = await openConsole(t, server, { url: `${server.adminUrl}/#/rooms?search=FRIDAY` });
  await signIn(page);
  await link(page, `#${roomId}`).waitFor();
  await page.getByRole("searchbox").fill(`#${roomId}`);
  await link(page, `#${roomId}`).click();
  for (const text of [name, "Open"]) await shows(region(page, "Room"), text);
  await link(page, "14").click();
  await link(region(page, "User"), `#${roomId}`).click();

  // Another game's state need not be text.
  const other = { ...JSON.parse(await read(`/rooms/${roomId}`)), state: null, summary: { state: { Playing: 3 } } };
  await page.route(`**/rooms/${roomId}`, (route) => route.fulfill({ json: other }));
  await shows(region(page, "Room"), '{"Playing":3}');
  Object.assign(other, { saved_at: new Date().toISOString(), moved_at: new Date().toISOString() });
  await shows(region(page, "Room"), /Saved\d+:\d+:\d+Moved\d+:/);
  other.unreadable = "it is from a newer release";
  await shows(region(page, "Room"), "cannot be read: it is from a newer release");
  await page.unrouteAll();

  await Promise.all([host.stop(), guest.stop()]);
  await shows(page, "it may have ended");
});

test("the keyboard alone does the work, and updates keep the focus and the scroll position", async (t) => {
  const server = await startServer(t, [], WITH_TOKEN);
  for (let starts = 0; starts < 5; starts++) await (await login(t, server, 13)).stop();
  const page = await openConsole(t, server);
  const press = async (...keys) => {
    for (const key of keys) await page.keyboard.press(key);
  };
  const focused = () => page.evaluate("document.activeElement.ariaLabel");
  await shows(page, "signed out");
  await page.keyboard.insertText(WITH_TOKEN.env.ONESEAT_ADMIN_TOKEN);
  await press("Enter");
  await shows(page, "ready");
  await press("/", "1", "3", "Enter");
  await shows(page, "offline");

  await press("Tab", "Tab");
  assert.equal(await focused(), "Ban user 13");
  await page.evaluate("scrollTo(0, 40)");
  await login(t, server, 13, { hubs });
  await shows(page, "online");
  assert.equal(await focused(), "Ban user 13");
  assert.equal(await page.evaluate("scrollY"), 40);

  await press("Enter", "Tab", "Tab", "Enter");
  await shows(page, /^banned$/);
  const focusReturns = () => eventually("the focus", async () => (await focused()) === "Lift ban of user 13");
  await focusReturns();
  await press("Enter", "Escape");
  await focusReturns();
});

test("a page on another origin cannot drain a development server", async (t) => {
  const server = await startServer(t, ["--dev"]);
  const page = await openPage(t);
  // The game's port is another origin, and this answer has no policy that would stop the request.
  await page.goto(`${server.url}/dev/token?user=13`);
  await page.evaluate((url) => fetch(url, { method: "POST", mode: "no-cors" }), `${server.adminUrl}/drain`);
  await server.logged("a page on another origin may not use the admin API");
  assert.equal((await server.admin("/readyz")).status, 200);
});
