// What proxies and balancers do to requests, and what the log says when they do it wrong.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { connect as dial } from "node:net";
import { text } from "node:stream/consumers";
import { test } from "node:test";

import { login } from "./helpers/device.js";
import { startServer } from "./helpers/server.js";
import { connect, negotiate, stranger, tryUpgrade } from "./helpers/wire.js";

/** A reverse proxy that lays `changes` over each request's headers. `undefined` removes one. */
async function startProxy(t, server, changes) {
  const forward = (incoming, client) => {
    const headers = Object.entries({ ...incoming.headers, ...changes }).filter(([, it]) => it);
    const lines = headers.map(([name, value]) => `${name}: ${value}\r\n`).join("");
    const upstream = dial(new URL(server.url).port, "127.0.0.1");
    upstream.write(`${incoming.method} ${incoming.url} HTTP/1.1\r\n${lines}\r\n`);
    upstream.on("error", () => client.destroy()).pipe(client);
    return upstream;
  };
  const proxy = createServer((incoming) => forward(incoming, incoming.socket));
  proxy.on("upgrade", (incoming, client) => {
    const upstream = forward(incoming, client);
    client.on("error", () => upstream.destroy()).pipe(upstream);
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  t.after(() => proxy.close().closeAllConnections());
  return { url: `http://127.0.0.1:${proxy.address().port}` };
}

test("hubs answer under the prefix and without it, in any spelling", async (t) => {
  const server = await startServer(t, ["--path-prefix", "signalr/"]);
  await (await login(t, { url: `${server.url}/signalr` }, 13)).assertSeated();

  for (const path of ["/metadata", "/Metadata/", "/SignalR//%6Detadata"]) {
    const headers = stranger();
    const url = `${server.url}${path}/Negotiate?NegotiateVersion=1`;
    const { connectionToken } = await (await fetch(url, { method: "POST", headers })).json();
    assert(connectionToken, path);
    await (await connect(t, server, { path: `${path}?id=${connectionToken}`, headers })).expectServed();
  }
  assert.equal((await fetch(`${server.url}/signalr/healthz`)).status, 200);
});

test("a proxy may put Upgrade on every request, and replace Host", async (t) => {
  const server = await startServer(t);
  const proxy = await startProxy(t, server, {
    upgrade: "websocket",
    connection: "upgrade",
    host: "upstream",
    "x-forwarded-host": "Game.Example:443",
    origin: "https://game.example",
  });

  await (await login(t, proxy, 13)).assertSeated();

  assert.equal(await (await fetch(`${proxy.url}/readyz`)).text(), "ready\n");
  assert.equal((await negotiate(proxy, {})).status, 401);
});

test("each refusal leaves one line and one count that name its cause", async (t) => {
  const server = await startServer(t);
  const throughProxy = async (changes) => {
    const proxy = await startProxy(t, server, changes);
    await assert.rejects(login(t, proxy, 13, { hubs: ["metadata"] }));
  };
  const notHttp = () => text(dial(new URL(server.url).port, "127.0.0.1").end("\x16\x03\x01\r\n\r\n"));
  const counts = {};
  for (const [attempt, reason, cause] of [
    [() => negotiate({ url: `${server.url}/signalr` }, {}), "no_such_hub", "/signalr/metadata/negotiate"],
    [() => tryUpgrade(t, server, { path: "/chat?id=1" }), "no_such_hub", "/chat (see --path-prefix)"],
    [() => throughProxy({ upgrade: undefined }), "no_upgrade", "must pass the Upgrade"],
    [() => throughProxy({ connection: "close" }), "no_upgrade", "must pass the Upgrade"],
    [() => throughProxy({ origin: "https://a.example", host: "b" }), "origin", "https://a.example, Host b"],
    [() => fetch(`${server.url}/metadata/negotiate`), "bad_request", "a redirect"],
    [() => negotiate(server, stranger(), "?negotiateVersion=x"), "bad_request", "non-integer"],
    [notHttp, "bad_request", "speaking TLS"],
  ]) {
    await attempt();
    await server.logged("refused 127.0.0.1", cause);
    counts[reason] = (counts[reason] ?? 0) + 1;
  }
  const metrics = await (await server.admin("/metrics")).text();
  const counted = [...metrics.matchAll(/^oneseat_refusals_total\{reason="(\w+)"\} (\d+)/gm)];
  assert.deepEqual(Object.fromEntries(counted.map(([, reason, count]) => [reason, +count])), counts);
  assert.equal(server.lines("refused 127.0.0.1").length, 8);
});

test("a balancer can check health on the traffic port, and keep its connections", async (t) => {
  const flags = ["--listen", "localhost:0", "--http-keep-alive", "75s"];
  const [patient, usual] = [await startServer(t, flags), await startServer(t)];
  const check = async (socket) => {
    socket.write("HEAD /readyz HTTP/1.1\r\nHost: balancer\r\n\r\n");
    return String(await once(socket, "data"));
  };
  const [kept, dropped] = [patient, usual].map((it) => dial(new URL(it.url).port, "127.0.0.1"));
  t.after(() => kept.destroy());
  assert.match(await check(kept), /^HTTP\/1.1 200.*keep-alive: timeout=75/s);
  // The server counts from its answer, which this process may read late.
  const asked = performance.now();
  assert.match(await check(dropped), /^HTTP\/1.1 200.*keep-alive: timeout=2/s);
  await once(dropped, "close");
  assert(performance.now() - asked >= 2000, "it closed sooner than it said");

  await login(t, patient, 13);
  await patient.beginDrain();

  assert.match(await check(kept), /^HTTP\/1.1 503/);
  assert.equal((await fetch(`${patient.url}/healthz`)).status, 200);
});

test("a scraper gets the format that it asks for", async (t) => {
  const server = await startServer(t);
  for (const [accept, isOpenMetrics] of [
    ["*/*", true],
    ["application/openmetrics-text;version=1.0.0;q=0.5,text/plain;version=0.0.4;q=0.3,*/*;q=0.2", true],
    ["text/plain;version=0.0.4;q=1,*/*;q=0.1", false],
  ]) {
    const answer = await server.admin("/metrics", { headers: { accept } });
    const format = isOpenMetrics ? /^application\/openmetrics-text/ : /^text\/plain; version=0.0.4/;
    assert.match(answer.headers.get("content-type"), format);
    const body = await answer.text();
    assert.equal(body.includes("# TYPE oneseat_displacements_total counter"), !isOpenMetrics);
    assert.equal(body.endsWith("# EOF\n"), isOpenMetrics);
  }
  assert.equal((await server.admin("/metrics", { method: "HEAD" })).status, 200);
});
