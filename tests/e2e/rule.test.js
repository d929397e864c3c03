// One client instance per user, as the official client and the log see it.

import assert from "node:assert/strict";
import { describe, test } from "node:test";

import { Device, HARMLESS_CALLS, HUBS, PROTOCOLS, login } from "./helpers/device.js";
import { eventually } from "./helpers/inbox.js";
import { startServer } from "./helpers/server.js";
import { tokenFor } from "./helpers/tokens.js";
import { bearer, handshake, upgrade } from "./helpers/wire.js";

const FIRST = "connection from first client instance";
const SAME = "subsequent connection from same client instance, registering";
const NEW = "connection from new client instance, dropping existing state";
const DROPPED = "existing state dropped";
const LEFT = "disconnected from hub";
const DESTROYED = "all connections closed, destroying state";

const LOG_LINE = /^\S+ INFO \[user:13\] \[connection:[\w-]{22}\] \[hub:(\w+)\] (.+)$/;

/** What the log says of user 13 up to the end of their state, as `[hub, text]`. */
async function story(server) {
  await server.logged("[user:13]", DESTROYED);
  return server.lines("[user:13]").map((line) => line.match(LOG_LINE)?.slice(1) ?? line);
}

async function assertNothingIsLeft(server) {
  for (const gauge of ["sockets", "connections", "users"]) {
    await server.metricReaches(`oneseat_${gauge}`, 0);
  }
}

for (const protocol of PROTOCOLS) {
  describe(`the one-instance rule in ${protocol}`, () => {
    test("a login on one hub displaces the older device on every hub", async (t) => {
      const server = await startServer(t);
      const desktop = await login(t, server, 13, { protocol });
      const neighbour = await login(t, server, 14, { protocol });

      const laptop = await login(t, server, 13, { protocol, hubs: ["metadata"] });

      const refusals = HUBS.map((hub) =>
        assert.rejects(
          desktop[hub].invoke(...HARMLESS_CALLS[hub]),
          /InvalidStateException: State is not valid for this connection$/,
        ),
      );
      await Promise.all(refusals);
      for (const hub of desktop.hubs) {
        const { error, allowReconnect } = await hub.closed();
        assert.match(error, /logged in from another client instance/);
        assert.equal(allowReconnect, false);
        assert.deepEqual(hub.received("DisconnectRequested"), [[]]);
      }
      await laptop.assertSeated();
      await neighbour.assertSeated();
    });

    test("the log tells each step", async (t) => {
      const server = await startServer(t);
      const desktop = new Device(t, server, 13, { protocol, obedient: true });
      for (const hub of HUBS) await desktop.connect(hub);
      await desktop.spectator.stop();
      await server.logged(LEFT);

      const laptop = await login(t, server, 13, { protocol, hubs: ["spectator"] });
      await Promise.all(desktop.hubs.map((hub) => hub.closed()));
      await laptop.stop();

      assert.deepEqual(await story(server), [
        ["MultiplayerHub", FIRST],
        ["MetadataHub", SAME],
        ["SpectatorHub", SAME],
        ["SpectatorHub", LEFT],
        ["SpectatorHub", NEW],
        ["SpectatorHub", DROPPED],
        ["SpectatorHub", LEFT],
        ["SpectatorHub", DESTROYED],
      ]);
      await assertNothingIsLeft(server);
    });

    test("a reconnect replaces that hub's connection, with no notice", async (t) => {
      const server = await startServer(t);
      const device = await login(t, server, 13, { protocol });
      const stale = device.metadata;

      await device.connect("metadata");
      await assert.rejects(stale.invoke("GetChangesSince", 0), /State is not valid/);
      await stale.stop();
      await server.metricReaches("oneseat_sockets", HUBS.length);

      assert.deepEqual(stale.received("DisconnectRequested"), []);
      await device.assertSeated();
      assert.equal(await server.metric("oneseat_connections"), HUBS.length);
    });

    test("a refreshed token is the same device, unless the token is all that names it", async (t) => {
      const server = await startServer(t);
      const named = await login(t, server, 13, { protocol, hubs: ["metadata"] });
      named.token = tokenFor(13);
      await named.connect("spectator");
      await named.assertSeated();

      const nameless = await login(t, server, 14, { protocol, instance: null });
      await nameless.assertSeated();
      await login(t, server, 14, { protocol, instance: null, hubs: ["metadata"] });
      await nameless.everyHubGets("DisconnectRequested");
    });

    test("clients that skip negotiation are under the rule too", async (t) => {
      const server = await startServer(t);
      const desktop = await login(t, server, 13, { protocol, skipNegotiation: true });
      await desktop.assertSeated();

      const laptop = await login(t, server, 13, { protocol, skipNegotiation: true });

      await desktop.everyHubGets("DisconnectRequested");
      await laptop.assertSeated();
    });

    test("a displaced device that has logged out can log in again", async (t) => {
      const server = await startServer(t);
      const desktop = await login(t, server, 13, { protocol, obedient: true });
      const laptop = await login(t, server, 13, { protocol });
      await Promise.all(desktop.hubs.map((hub) => hub.closed()));
      await server.metricReaches("oneseat_sockets", HUBS.length);

      for (const hub of HUBS) await desktop.connect(hub);

      await laptop.everyHubGets("DisconnectRequested");
      await desktop.assertSeated();
    });

    test("of two devices that start together, exactly one survives", async (t) => {
      const server = await startServer(t);
      for (let user = 1; user <= 40; user++) {
        const rivals = [0, 1].map(() => new Device(t, server, user, { protocol, obedient: true }));

        // The loser gives up the connections that it is still starting, so those may fail.
        await Promise.allSettled(HUBS.flatMap((hub) => rivals.map((it) => it.connect(hub))));

        const loser = await eventually("a logout", () => rivals.find((it) => it.loggedOut));
        await loser.stop();
        const winner = rivals.find((it) => it !== loser);
        assert.equal(winner.hubs.length, HUBS.length);
        await winner.assertSeated();
        await winner.stop();
      }
      await assertNothingIsLeft(server);
    });
  });
}

for (const [ending, end, knows] of [
  ["ends TCP in order", (tcp) => tcp.end(), true],
  ["is reset", (tcp) => tcp.resetAndDestroy(), false],
]) {
  test(`a displaced client whose socket ${ending} ${knows ? "may log in again" : "is told again"}`, async (t) => {
    const server = await startServer(t);
    const token = tokenFor(13);
    const socket = await upgrade(t, server, { headers: bearer(token) });
    socket.send(handshake());
    await socket.expect({});
    const told = socket.frames.take("the notice", ({ data }) => data.includes("DisconnectRequested"));
    const [laptop] = await Promise.all([
      login(t, server, 13, { hubs: ["metadata"] }),
      told.then(() => end(socket.tcp)),
    ]);
    await server.metricReaches("oneseat_sockets", 1);

    const again = await login(t, server, 13, { token, instance: null, hubs: ["metadata"] });
    await (knows ? laptop : again).everyHubGets("DisconnectRequested");
    await (knows ? again : laptop).assertSeated();
  });
}
