// What the console says when nodes drain, hang, die and restart, and behind a proxy.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer, request } from "node:http";
import { test } from "node:test";

import { readiness, startNode } from "./helpers/cluster.js";
import {
  AS_OPERATOR, WITH_TOKEN, button, confirm, link, lookUp, openConsole, region, shows, signIn,
} from "./helpers/console.js";
import { login } from "./helpers/device.js";
import { gather } from "./helpers/osu.js";
import { startRedis } from "./helpers/redis.js";
import { startServer } from "./helpers/server.js";

const idOf = async (node) => (await (await node.admin("/status", { headers: AS_OPERATOR })).json()).node;

async function startPair(t) {
  const redis = await startRedis(t);
  const nodes = await Promise.all([1, 2].map(() => startNode(t, redis.url, WITH_TOKEN)));
  for (const node of nodes) await readiness(node, 200);
  return nodes;
}

test("a node that hangs gets a loading state and then a warning", async (t) => {
  const [near, far] = await startPair(t);
  const farId = await idOf(far);
  await login(t, near, 13, { instance: "first-user" });
  await login(t, far, 14);
  const page = await openConsole(t, near);
  await signIn(page);
  await shows(region(page, "This node"), "one of 2");
  await shows(region(page, "Nodes"), /Users in all2/);
  await lookUp(page, "13");
  await shows(page, "first-user");

  far.signal("SIGSTOP");
  await lookUp(page, "14");
  await shows(page, "Still waiting");
  assert.equal(await page.getByText("first-user").count(), 0);
  await shows(page, `Nodes that did not answer: ${farId}`);

  near.signal("SIGSTOP");
  await shows(page.getByRole("alert"), "it may be hung");
  await page.locator("main.stale").waitFor();
  near.signal("SIGCONT");
  await page.locator("main:not(.stale)").waitFor();

  await page.goto(`${near.adminUrl}/#/nodes/${farId}`);
  await shows(page, "it crashed, hung or lost Redis");
});

test("an operator drains another node, and follows it to what it waits for", async (t) => {
  const [near, far] = await startPair(t);
  const farId = await idOf(far);
  const host = await login(t, far, 13);
  const room = await gather(host, await login(t, near, 14));
  const page = await openConsole(t, near, { url: `${near.adminUrl}/#/nodes` });
  await signIn(page);
  await button(page, `Drain node ${farId}`).click();
  await confirm(page, `Drain node ${farId}?`, "Drain");
  await far.logged("draining for at most");
  await link(page, farId.slice(0, 8)).click();
  await link(page, "13").click();
  await shows(region(page, "User"), "in room");
  assert.equal((await near.admin("/readyz")).status, 200);

  await button(page, "Kick user 13").click();
  await confirm(page, "Kick user 13?", "Kick");
  await shows(page, "a logout before then may be missing");
  await page.goBack();
  await shows(page, "This node ended its drain and exited");

  await page.goto(`${near.adminUrl}/#/rooms/${room}`);
  await link(region(page, "Room"), (await idOf(near)).slice(0, 8)).waitFor();
  await shows(region(page, "Room"), /Saved\d+:\d+:\d+Moved\d+:/);
});

test("an exit, a restart and a crash are told apart", async (t) => {
  const server = await startServer(t, [], WITH_TOKEN);
  const page = await openConsole(t, server);
  const alert = page.getByRole("alert");
  const waiting = page.waitForResponse("**/status?wait=*");
  await signIn(page);
  await waiting;
  server.signal("SIGTERM");
  await shows(alert, "ended its drain and exited");
  await page.locator("main.stale").waitFor();
  assert.equal(await server.exited(), 0);

  const next = await startServer(t, ["--admin-listen", new URL(server.adminUrl).host], WITH_TOKEN);
  await shows(alert, "was restarted");
  const line = await page.locator(".chart path").first().getAttribute("d");
  assert.ok(line.match(/M/g).length > 1, `the chart joins two servers' counts: ${line}`);

  await gather(await login(t, next, 13));
  await next.beginDrain();
  await shows(region(page, "Drain"), "exits when nothing is left");
  next.signal("SIGKILL");
  await shows(alert, "in the middle of its drain");
  assert.equal(await page.getByText("exits when nothing is left").count(), 0);
});

test("the console works under a proxy's prefix, and puts the proxy's errors in words", async (t) => {
  const server = await startServer(t, [], WITH_TOKEN);
  await login(t, server, 13);
  const proxy = createServer((from, to) => {
    const [, path] = from.url.match(/^\/ops\/oneseat\/?(.*)/) ?? [];
    if (path === undefined) return to.writeHead(404).end();
    const onward = request(`${server.adminUrl}/${path}`, { method: from.method, headers: from.headers, agent: false });
    onward.on("response", (answer) => answer.pipe(to.writeHead(answer.statusCode, answer.headers)));
    onward.on("error", () => to.writeHead(502).end("<html><h1>502 Bad Gateway</h1></html>"));
    from.pipe(onward);
  }).listen(0, "127.0.0.1");
  await once(proxy, "listening");
  t.after(() => proxy.close().closeAllConnections());

  const page = await openConsole(t, server, { url: `http://127.0.0.1:${proxy.address().port}/ops/oneseat#/users/13` });
  await signIn(page);
  await button(page, "Kick user 13").click();
  await confirm(page, "Kick user 13?", "Kick");
  await shows(page, "Told 3 connections to log out.");
  server.signal("SIGKILL");
  await shows(page.getByRole("alert"), "a proxy answered in the server's place, with HTTP 502");
});
