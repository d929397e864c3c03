// Stateful reconnect, with the official client behind a link that is cut.

import assert from "node:assert/strict";
import { test } from "node:test";

import { ONLINE, goOnline, onlooker, operate, startCluster } from "./helpers/cluster.js";
import { PROTOCOLS, login } from "./helpers/device.js";
import { eventually } from "./helpers/inbox.js";
import { UserState, gather } from "./helpers/osu.js";
import { freePort } from "./helpers/program.js";
import { startRelay } from "./helpers/relay.js";
import { Oneseat, exampleBinary, startServer } from "./helpers/server.js";
import { connect, negotiate, stranger } from "./helpers/wire.js";

const FLAGS = ["--stateful-reconnect", "--stateful-reconnect-grace", "1m"];
const ASKS = "?negotiateVersion=1&useStatefulReconnect=true";

for (const protocol of PROTOCOLS) {
  test(`through cuts a player keeps room and presence, and hears all once, in ${protocol}`, async (t) => {
    const server = await startServer(t, FLAGS);
    const relay = await startRelay(t, server);
    const player = await goOnline(await login(t, relay, 13, { protocol, stateful: true }));
    const [host, friend] = [await login(t, server, 14), await onlooker(t, server, 15)];
    await gather(host, player);
    const [expected, heard] = [[], []];
    player.multiplayer.connection.on("UserStateChanged", (...args) => void heard.push(args));
    const toggle = async () => {
      const state = expected.length % 2 ? UserState.Idle : UserState.Ready;
      expected.push([14, state]);
      await host.multiplayer.invoke("ChangeState", state);
    };

    for (const silent of [false, true, false]) {
      await toggle();
      relay.cut({ silent });
      const answer = player.metadata.invoke("GetChangesSince", 7);
      await toggle();
      await toggle();
      relay.mend();
      await answer;
      await player.assertSeated();
    }

    assert.deepEqual(heard, expected);
    assert.deepEqual(host.multiplayer.received("UserLeft"), []);
    assert.deepEqual(await friend.sees(13), ONLINE);
    assert.deepEqual(friend.metadata.received("UserPresenceUpdated"), [[13, ONLINE]]);
    await player.stop();
    await host.multiplayer.next("UserLeft");
    await server.logged("[user:13]", "all connections closed");
    assert.equal(server.lines("[user:13]", "resumed").length, 9);
  });
}

test("a hub that sends on connect repeats nothing after a cut", async (t) => {
  const address = `127.0.0.1:${await freePort()}`;
  const flags = [...FLAGS, "--dev", "--listen", address, "--admin-listen", "127.0.0.1:0"];
  const server = Object.assign(new Oneseat(t, flags, { binary: exampleBinary("chat") }), { url: `http://${address}` });
  const issued = await eventually("the server", () => fetch(`${server.url}/dev/token?user=13`).catch(() => {}));
  const [relay, token] = [await startRelay(t, server), await issued.text()];
  const { chat } = await login(t, relay, 13, { token, protocol: "json", stateful: true, hubs: ["chat"] });
  const heard = [];
  chat.connection.on("Said", (_, text) => void heard.push(text));
  for (const text of ["1", "2", "3"]) await chat.invoke("Say", text);

  relay.cut();
  relay.mend();

  await chat.invoke("Say", "4");
  assert.deepEqual(heard, ["1", "2", "3", "4"]);
});

test("in a cluster", async (t) => {
  const { nodes } = await startCluster(t, 2, { flags: FLAGS });
  const [home, other] = nodes;
  const away = async (t, user, options) => {
    const relay = await startRelay(t, home);
    const { metadata } = await login(t, relay, user, { stateful: true, hubs: ["metadata"] });
    relay.cut(options);
    return { relay, metadata };
  };

  await t.test("a login on another node wins, and the one who resumes is told", async (t) => {
    const { relay, metadata } = await away(t, 13, { silent: true });
    const laptop = await login(t, other, 13);
    // By now the server has given up the old socket, on which it told nobody.
    await home.logged("[user:13]", "link lost");
    relay.mend();

    await metadata.next("DisconnectRequested");
    assert.equal((await metadata.closed()).allowReconnect, false);
    await laptop.assertSeated();
  });

  await t.test("a user who was banned meanwhile is told", async (t) => {
    const { relay, metadata } = await away(t, 14);
    await operate(other, "PUT", "/users/14/ban");
    await home.logged("[user:14]", "all connections closed");
    relay.mend();

    await metadata.next("DisconnectRequested");
  });

  await t.test("a resume that reaches another node fails, and the log says why", async (t) => {
    const { relay, metadata } = await away(t, 15);
    relay.mend(other);

    assert.equal(await metadata.closed(), undefined);
    await other.logged("need sticky sessions");
    await (await login(t, other, 15)).assertSeated();
  });

  await t.test("a client that does not ask needs no sticky session", async (t) => {
    const headers = stranger();
    const { connectionToken } = await (await negotiate(home, headers)).json();
    await (await connect(t, other, { path: `/metadata?id=${connectionToken}`, headers })).expectServed();
  });
});

test("it is granted only to a client that asks a server that allows it", async (t) => {
  const [allowing, plain] = [await startServer(t, FLAGS), await startServer(t)];
  const grant = async (...args) => (await (await negotiate(...args)).json()).useStatefulReconnect;

  assert.equal(await grant(allowing, stranger(), ASKS), true);
  assert.equal(await grant(allowing, stranger()), undefined);
  assert.equal(await grant(plain, stranger(), ASKS), undefined);
  await (await login(t, plain, 13, { stateful: true })).assertSeated();
});

test("a client whose handshake has version 1 is not waited for", async (t) => {
  const [server, headers] = [await startServer(t, FLAGS), stranger()];
  const { connectionToken } = await (await negotiate(server, headers, ASKS)).json();
  const socket = await connect(t, server, { path: `/metadata?id=${connectionToken}`, headers });

  socket.ws.terminate();

  await server.logged("all connections closed");
  assert.deepEqual(server.lines("link lost"), []);
});
