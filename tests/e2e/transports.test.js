// Server-sent events and long polling.

import assert from "node:assert/strict";
import { test } from "node:test";

import { login } from "./helpers/device.js";
import { eventually } from "./helpers/inbox.js";
import { finishMatch, gather, startMatch } from "./helpers/osu.js";
import { startRelay } from "./helpers/relay.js";
import { startServer } from "./helpers/server.js";
import { RS, call, echo, echoed, handshake, negotiate, stranger, tryUpgrade } from "./helpers/wire.js";

const ALL = ["--transports", "websockets,sse,long-polling"];
const hubs = ["metadata"];

for (const options of [
  { transport: "ServerSentEvents", protocol: "json" },
  { transport: "LongPolling", protocol: "json" },
  { transport: "LongPolling", protocol: "messagepack" },
]) {
  test(`the official client over ${options.transport} in ${options.protocol}`, async (t) => {
    const server = await startServer(t, [...ALL, "--max-pending-sockets", "8", "--drain-notice", "3s"]);

    await t.test("plays a match, and leaves", async (t) => {
      const players = [await login(t, server, 1, options), await login(t, server, 2)];
      await gather(...players);
      await startMatch(...players);
      await finishMatch(...players);
      await Promise.all(players.map((player) => player.stop()));
      await server.metricReaches("oneseat_sockets", 0);
      await server.metricReaches('oneseat_closes_total{reason="client_closed"}', 6);
    });

    await t.test("is displaced", async (t) => {
      const desktop = await login(t, server, 3, { ...options, hubs });
      const laptop = await login(t, server, 3, options);
      await desktop.everyHubGets("DisconnectRequested");
      await assert.rejects(desktop.metadata.invoke("GetChangesSince", 0), /State is not valid/);
      assert.equal((await desktop.metadata.closed()).allowReconnect, false);
      await laptop.assertSeated();
    });

    await t.test("is held to the size limit", async (t) => {
      const { metadata } = await login(t, server, 4, { ...options, hubs });
      await metadata.send("UpdateStatus", "x".repeat(40_000));
      assert.equal((await metadata.closed()).allowReconnect, true);
    });

    await t.test("takes no pending socket's place while it waits", async (t) => {
      const crowd = [];
      for (let user = 100; user < 120; user++) crowd.push(await login(t, server, user, { ...options, hubs }));
      for (const device of crowd) await device.assertSeated();
    });

    await t.test("is drained", async (t) => {
      const { metadata } = await login(t, server, 5, { ...options, hubs });
      await server.beginDrain();
      await metadata.next("ServerShuttingDown");
      await metadata.invoke("GetChangesSince", 0);
      assert.equal((await metadata.closed()).allowReconnect, true);
      assert.equal(await server.exited(), 0);
    });
  });
}

/** A connection that has been negotiated, as a function that makes its requests. */
async function negotiated(server, own = stranger()) {
  const { connectionToken } = await (await negotiate(server, own)).json();
  return (method, { body, headers, at = server, hub = "metadata" } = {}) =>
    fetch(`${at.url}/${hub}?id=${connectionToken}`, { method, body, headers: { ...own, ...headers } });
}

async function longPolling(server) {
  const request = await negotiated(server);
  assert.equal(await (await request("GET")).text(), "");
  await request("POST", { body: handshake() + echo(0) });
  let received = "";
  while (!received.includes('"type":3')) received += await (await request("GET")).text();
  assert(received.startsWith(`{}${RS}`));
  return request;
}

const EVENTS = { Accept: "text/event-stream" };

test("the requests of an HTTP transport", async (t) => {
  const [server, other] = [await startServer(t, ALL), await startServer(t, ALL)];

  await t.test("an id is useless to another user, on another hub and at another server", async () => {
    for (const request of [await negotiated(server), await longPolling(server)]) {
      for (const method of ["GET", "POST", "DELETE"]) {
        for (const wrong of [{ headers: stranger() }, { hub: "spectator" }, { at: other }]) {
          assert.equal((await request(method, wrong)).status, 404);
        }
        assert.equal((await request(method, { headers: { Authorization: "" } })).status, 401);
      }
    }
    await other.logged("need sticky sessions");
  });

  await t.test("a message may span POSTs, and a second poll ends the first", async () => {
    const request = await longPolling(server);
    const polls = [request("GET"), request("GET")];
    assert.equal((await Promise.race(polls)).status, 204);

    for (const body of [echo(1).slice(0, 9), echo(1).slice(9)]) await request("POST", { body });

    const answer = (await Promise.all(polls)).find(({ status }) => status === 200);
    assert.deepEqual(JSON.parse((await answer.text()).slice(0, -1)), echoed(1));
  });

  await t.test("POSTs are taken while earlier calls are paced, as a websocket's bytes are", async () => {
    const request = await longPolling(server);
    // These take a minute, which is longer than the listener keeps a request.
    const body = Array.from({ length: 250 }, (_, index) => call("", "UpdateStatus", 1 + (index % 2))).join("");
    for (let post = 0; post < 3; post++) assert.equal((await request("POST", { body })).status, 200);
  });

  await t.test("after DELETE the id opens nothing", async () => {
    const request = await longPolling(server);
    assert.equal((await request("GET", { headers: EVENTS })).status, 409);
    assert.equal((await request("DELETE")).status, 202);
    await eventually("the end", async () => (await request("POST", { body: "" })).status === 404);
    assert.equal((await request("GET")).status, 204);
  });

  await t.test("an event stream refuses MessagePack", async () => {
    const request = await negotiated(server);
    const events = await request("GET", { headers: EVENTS });
    await request("POST", { body: handshake("messagepack") });
    assert.match(await events.text(), /^:\r\ndata: \{"error":"Cannot use the 'messagepack' protocol.*\r\n\r\n$/);
  });

  await t.test("a lost event stream ends its connection", async (t) => {
    const relay = await startRelay(t, server);
    await login(t, relay, 13, { transport: "ServerSentEvents", protocol: "json", hubs });
    relay.cut();
    await server.logged("[user:13]", "all connections closed");
    relay.mend();
  });
});

test("polls keep a connection alive, and one that stops polling times out", async (t) => {
  const server = await startServer(t, [...ALL, "--client-timeout", "3s"]);
  const polling = await login(t, server, 13, { transport: "LongPolling", hubs });
  await longPolling(server);

  await server.logged("all connections closed");

  await polling.assertSeated();
  await server.metricReaches('oneseat_closes_total{reason="timed_out"}', 1);
});

test("only the transports that are named are offered and served", async (t) => {
  const server = await startServer(t, ["--transports", "long-polling"]);
  const { availableTransports } = await (await negotiate(server, stranger())).json();

  assert.deepEqual(availableTransports, [{ transport: "LongPolling", transferFormats: ["Text", "Binary"] }]);
  assert.equal((await tryUpgrade(t, server)).status, 404);
  assert.equal((await (await negotiated(server))("GET", { headers: EVENTS })).status, 404);
  await server.logged("--transports");
});
