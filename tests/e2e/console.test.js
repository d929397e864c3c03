// The console page in Chromium, against the real binary.

import assert from "node:assert/strict";
import { test } from "node:test";

import { openPage } from "./helpers/browser.js";
import { login } from "./helpers/device.js";
import { gather } from "./helpers/osu.js";
import { startServer } from "./helpers/server.js";

const TOKEN = "open sésame";
const WITH_TOKEN = { env: { ONESEAT_ADMIN_TOKEN: TOKEN } };
const AS_OPERATOR = { Authorization: `Bearer ${Buffer.from(TOKEN).toString("latin1")}` };

/** Opens the console. The test fails on a script error, a blocked load or a request elsewhere. */
async function openConsole(t, server) {
  const page = await openPage(t, { viewport: { width: 1280, height: 860 } });
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => {
    if (/Content.Security.Policy|Trusted/i.test(message.text())) faults.push(message.text());
  });
  page.on("request", (request) => {
    if (![server.url, server.adminUrl].includes(new URL(request.url()).origin)) faults.push(request.url());
  });
  t.after(() => assert.deepEqual(faults, []));
  await page.goto(server.adminUrl);
  return page;
}

async function signIn(page, token = TOKEN) {
  await page.getByLabel("Admin token").fill(token);
  await button(page, "Sign in").click();
}

const region = (page, name) => page.getByRole("region", { name, exact: true });
const button = (scope, name) => scope.getByRole("button", { name, exact: true });
const shows = (scope, text) => scope.getByText(text).first().waitFor();

async function logIn(server, device) {
  await button(device, "Log in").click();
  await shows(device, "logged in as");
  await device.getByText("open", { exact: true }).nth(2).waitFor();
  await server.metricReaches("oneseat_connections", 3);
}

test("in the playground a second login logs the first device out", async (t) => {
  const server = await startServer(t, ["--dev"]);
  const page = await openConsole(t, server);
  const [desktop, laptop, user] = ["Desktop", "Laptop", "User"].map((name) => region(page, name));
  await logIn(server, desktop);
  await shows(region(page, "Connections"), "MetadataHub 1");

  await button(desktop, "Drop MetadataHub").click();
  await shows(region(page, "Connections"), "MetadataHub 0");
  await shows(user, "closed: client_closed");
  await button(desktop, "Reconnect MetadataHub").click();
  await shows(region(page, "Connections"), "MetadataHub 1");
  assert.equal(await server.metric("oneseat_displacements_total"), 0);

  await logIn(server, laptop);
  await shows(desktop, "DisconnectRequested");
  await button(desktop, "Log in").waitFor();
  await shows(user, /instance desktop-\w+ at 127.0.0.1 was displaced by instance laptop-/);
  await shows(region(page, "Recent displacements"), "laptop-");
  assert.equal(await page.locator("#chart polyline").count(), 3);

  await logIn(server, desktop);
  await button(laptop, "Log in").waitFor();
  assert.equal(await server.metric("oneseat_displacements_total"), 2);
});

test("a playground device says why it cannot log in", async (t) => {
  const server = await startServer(t, ["--dev"]);
  await server.admin("/users/13/ban", { method: "PUT" });
  const page = await openConsole(t, server);
  await button(region(page, "Laptop"), "Log in").click();
  await shows(region(page, "Laptop"), "cannot log in: this user is banned");
  await shows(region(page, "User"), "Banned until");
});

test("without an admin token the console says how to turn it on", async (t) => {
  const page = await openConsole(t, await startServer(t));
  await shows(page.getByRole("alert"), "start the server with ONESEAT_ADMIN_TOKEN set");
});

test("an operator signs in, sees ids as text, and kicks a user", async (t) => {
  const server = await startServer(t, [], WITH_TOKEN);
  const [id, instance] = ["<img src=x>/50%?", "<b>laptop</b>"];
  const hubs = ["metadata"];
  await login(t, server, 13, { hubs });
  const laptop = await login(t, server, 13, { hubs, instance });
  await server.admin(`/users/${encodeURIComponent(id)}/ban`, { method: "PUT", headers: AS_OPERATOR });

  const page = await openConsole(t, server);
  await signIn(page, "guess");
  await shows(page.getByRole("alert"), "the admin token is wrong");
  await signIn(page);
  await shows(region(page, "Recent displacements"), instance);
  assert.equal(await region(page, "Playground").count(), 0);

  await page.reload();
  const user = region(page, "User");
  await page.getByLabel("User id").fill(id);
  await button(user, "Look up").click();
  await shows(user, "Banned until");
  await shows(user, id);
  assert.equal(await page.locator("main img, td b").count(), 0);

  await button(region(page, "Recent displacements"), "13").click();
  page.once("dialog", (dialog) => dialog.accept());
  await button(user, "Kick").click();
  await laptop.everyHubGets("DisconnectRequested");
  await shows(user, "was kicked by an operator");
});

test("a look-up that a node did not answer warns, and the user can still be kicked", async (t) => {
  const page = await openConsole(t, await startServer(t, [], WITH_TOKEN));
  await page.route("**/users/13", async (route) => {
    const nothing = { user: "13", instance: null, connections: [], history: [] };
    await route.fulfill({ json: { ...nothing, unanswered_nodes: ["a1", "b2"] } });
  });
  await signIn(page);
  const user = region(page, "User");
  await page.getByLabel("User id").fill("13");
  await button(user, "Look up").click();
  await shows(user, "Nodes that did not answer: a1, b2");
  assert.ok(await button(user, "Kick").isEnabled());
  await page.unrouteAll({ behavior: "wait" });
});

test("the console follows a drain to its end", async (t) => {
  const server = await startServer(t, [], WITH_TOKEN);
  const host = await login(t, server, 13);
  const room = await gather(host);
  const page = await openConsole(t, server);
  await signIn(page);
  await shows(page, "ready");

  await server.beginDrain();
  await shows(region(page, "Drain"), `#${room}`);
  await button(region(page, "Drain"), "13").click();
  await shows(region(page, "User"), `in room ${room}`);
  await host.stop();
  assert.equal(await server.exited(), 0);
  await shows(page.getByRole("alert"), "stopped answering during its drain");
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
