// A new token for an open connection, with the release of the official client that asks for one.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";

import { HttpTransportType, HubConnectionBuilder, NullLogger } from "signalr-11";

import { operate, startCluster } from "./helpers/cluster.js";
import { login } from "./helpers/device.js";
import { Inbox, eventually, within } from "./helpers/inbox.js";
import { startRelay } from "./helpers/relay.js";
import { startServer } from "./helpers/server.js";
import { tokenFor, withBriefTokens } from "./helpers/tokens.js";
import { bearer, connect, echo, handshake, negotiate } from "./helpers/wire.js";

const TRANSPORTS = ["--transports", "websockets,sse,long-polling"];
const EXPIRING = [...TRANSPORTS, "--close-on-token-expiry", "--jwt-leeway", "0s"];

async function open(t, server, accessTokenFactory, { transport = "WebSockets", configure = (it) => it } = {}) {
  const builder = new HubConnectionBuilder()
    .withUrl(`${server.url}/metadata`, { accessTokenFactory, transport: HttpTransportType[transport] })
    .configureLogging(NullLogger.instance);
  const connection = configure(builder).build();
  t.after(() => connection.stop());
  await within("a connection", connection.start());
  return connection;
}

const isServed = (connection) => within("a call", connection.invoke("GetChangesSince", 0));

/** A plain websocket, and a function that posts a token for it. */
async function refreshable(t, server, token, headers = {}) {
  const own = { ...bearer(token), ...headers };
  const { connectionToken } = await (await negotiate(server, own)).json();
  const socket = await connect(t, server, { path: `/metadata?id=${connectionToken}`, headers: own });
  const refresh = async (token, { at = server, hub = "metadata", id = connectionToken } = {}) => {
    const headers = { ...bearer(token), "X-SignalR-Connection-Token": id };
    return (await fetch(`${at.url}/${hub}/refresh`, { method: "POST", headers })).status;
  };
  return { socket, refresh };
}

test("a connection outlives its first token", { concurrency: true }, async (t) => {
  const server = await startServer(t, EXPIRING);

  const automatic = ["WebSockets", "ServerSentEvents", "LongPolling"].map((transport, user) =>
    t.test(`by automatic refresh over ${transport}`, (t) =>
      withBriefTokens(3, async ({ brief, accepted, seconds }) => {
        const configure = (builder) => builder.withAuthenticationRefresh();
        const connection = await open(t, server, () => brief(user + 1), { transport, configure });
        const refreshes = new Inbox("refreshes");
        connection.onAuthenticationRefreshed((it) => (accepted(), refreshes.push(it.newTokenLifetimeInSeconds)));
        connection.onAuthenticationRefreshFailed(() => refreshes.end());
        connection.onclose(() => refreshes.end());
        for (let count = 0; count < 4; count++) assert((await refreshes.take("a refresh")) <= seconds);
        await isServed(connection);
      }),
    ),
  );

  const polled = t.test("by a fresh token on each poll", () =>
    withBriefTokens(3, async ({ brief, accepted, seconds }) => {
      const own = () => ({ ...bearer(brief(9)), "X-Client-Session-ID": "one" });
      const { connectionToken } = await (await negotiate(server, own())).json();
      const request = (method, body) =>
        fetch(`${server.url}/metadata?id=${connectionToken}`, { method, body, headers: own() }).finally(accepted);
      await request("GET");
      await request("POST", handshake());
      const end = Date.now() + (seconds + 1) * 1000;
      await eventually("the first token's end", async () => {
        await request("POST", echo(1));
        assert.doesNotMatch(await (await request("GET")).text(), /"type":7/);
        return Date.now() > end;
      });
      assert.equal((await request("POST", echo(2))).status, 200);
    }),
  );

  const shortened = t.test("and ends with its last", async (t) => {
    const { socket, refresh } = await refreshable(t, server, tokenFor(10));
    await withBriefTokens(3, async ({ brief }) => assert.equal(await refresh(brief(10)), 200));
    assert.match((await socket.replies.take("a Close")).error, /token has expired/);
  });

  await Promise.all([...automatic, polled, shortened]);
});

test("a draining server leaves another's connection to the balancer, and refreshes its own", async (t) => {
  const [old, next] = await Promise.all([startServer(t), startServer(t)]);
  const [staying, moved] = [await refreshable(t, old, tokenFor(7)), await refreshable(t, next, tokenFor(8))];
  await old.beginDrain();
  assert.equal(await moved.refresh(tokenFor(8), { at: old }), 503);
  assert.equal(await staying.refresh(tokenFor(7)), 200);
});

test("a client with no instance id resumes with the token that it refreshed", async (t) => {
  const server = await startServer(t, ["--stateful-reconnect"]);
  const relay = await startRelay(t, server);
  let token = tokenFor(13);
  const connection = await open(t, relay, () => token, { configure: (it) => it.withStatefulReconnect() });
  token = tokenFor(13);
  assert((await connection.refreshAuthentication()) > 3500);

  relay.cut();
  relay.mend();

  await isServed(connection);
  await server.logged("resumed");
});

test("in a cluster, a refresh may reach any node", async (t) => {
  const [home, other] = (await startCluster(t, 2)).nodes;

  await t.test("and changes nothing unless it is the user's own good token", async (t) => {
    const { socket, refresh } = await refreshable(t, home, tokenFor(13));
    const revoked = randomUUID();
    await operate(home, "PUT", `/tokens/${revoked}/revocation`);
    for (const at of [home, other]) {
      assert.equal(await refresh(tokenFor(14), { at }), 404);
      assert.equal(await refresh(tokenFor(13), { at, hub: "spectator" }), 404);
      assert.equal(await refresh(tokenFor(13), { at, id: "another" }), 404);
      assert.equal(await refresh(tokenFor(13, { jti: revoked }), { at }), 401);
      assert.equal(await refresh("nonsense", { at }), 401);
    }
    await socket.expectServed();
  });

  await t.test("and a revocation follows the new token", async (t) => {
    const [first, second] = [randomUUID(), randomUUID()];
    const { socket, refresh } = await refreshable(t, home, tokenFor(15, { jti: first }));
    assert.equal(await refresh(tokenFor(15, { jti: second }), { at: other }), 200);

    await operate(other, "PUT", `/tokens/${first}/revocation`);
    await socket.expectServed();
    await operate(other, "PUT", `/tokens/${second}/revocation`);
    assert.match((await socket.replies.take("a Close")).error, /revoked this token/);
  });

  await t.test("and the displaced do not strike back with it", async (t) => {
    const [instance, token] = [randomUUID(), tokenFor(16)];
    const { socket, refresh } = await refreshable(t, home, tokenFor(16), { "X-Client-Session-ID": instance });
    assert.equal(await refresh(token, { at: other }), 200);
    await socket.expectServed();
    const laptop = await login(t, home, 16, { hubs: ["metadata"] });

    const desktop = await login(t, other, 16, { instance, token, hubs: ["metadata"] });

    await desktop.everyHubGets("DisconnectRequested");
    await laptop.assertSeated();
  });
});
