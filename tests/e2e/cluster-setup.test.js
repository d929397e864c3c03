// Reaching Redis, sharing it, and what it keeps for nodes that start later.

import assert from "node:assert/strict";
import { describe, test } from "node:test";

import { TOGETHER, operate, readiness, settled, startCluster, startNode } from "./helpers/cluster.js";
import { login } from "./helpers/device.js";
import { freePort } from "./helpers/program.js";
import { makeCertificates, startRedis } from "./helpers/redis.js";
import { Oneseat } from "./helpers/server.js";
import { tokenFor } from "./helpers/tokens.js";
import { bearer, negotiate } from "./helpers/wire.js";

const admits = async (node, user, claims) => (await negotiate(node, bearer(tokenFor(user, claims)))).ok;

async function assertOneCluster(t, one, other) {
  const desktop = await login(t, one, 13);
  await login(t, other, 13);
  await desktop.everyHubGets("DisconnectRequested");
}

describe("reaching Redis", TOGETHER, () => {
  test("with a password", async (t) => {
    const { port } = await startRedis(t, ["--requirepass", "open/sesame"]);
    const start = () => startNode(t, `redis://:open%2Fsesame@127.0.0.1:${port}`);
    const nodes = [await start(), await start()];

    await assertOneCluster(t, ...nodes);

    for (const node of nodes) assert.deepEqual(node.lines("sesame"), []);
  });

  test("a wrong or missing password stops the server, and is not shown", async (t) => {
    const { port } = await startRedis(t, ["--requirepass", "open/sesame"]);
    const listeners = ["--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"];

    for (const login of [":open-barley@", ""]) {
      const url = `redis://${login}127.0.0.1:${port}`;
      const server = new Oneseat(t, ["serve", "--dev", ...listeners, "--redis-url", url]);

      assert.notEqual(await server.exited(), 0);
      await server.logged(`127.0.0.1:${port}`, /password/i, "--redis-url");
      assert.deepEqual(server.lines("barley"), []);
    }
  });

  test("over TLS, if its certificate is from a trusted authority", async (t) => {
    const { authority, certificate, key } = makeCertificates();
    const port = await freePort();
    const files = ["--tls-cert-file", certificate, "--tls-key-file", key];
    await startRedis(t, ["--tls-port", port, "--tls-auth-clients", "no", ...files]);
    const start = (SSL_CERT_FILE) => startNode(t, `rediss://127.0.0.1:${port}`, { env: { SSL_CERT_FILE } });

    await assertOneCluster(t, await start(authority), await start(authority));

    const wary = await start(makeCertificates().authority);
    await readiness(wary, 503);
    await wary.logged("certificate");
  });

  test("with a client certificate, if it demands one", async (t) => {
    const { authority, certificate, key } = makeCertificates();
    const port = await freePort();
    const files = ["--tls-cert-file", certificate, "--tls-key-file", key, "--tls-ca-cert-file", authority];
    await startRedis(t, ["--tls-port", port, ...files]);
    const [url, env] = [`rediss://127.0.0.1:${port}`, { SSL_CERT_FILE: authority }];
    const start = () => startNode(t, url, { env, flags: ["--redis-cert", certificate, "--redis-key", key] });

    await assertOneCluster(t, await start(), await start());

    const listeners = ["--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"];
    await new Oneseat(t, ["serve", "--dev", ...listeners, "--redis-url", url], { env }).logged("--redis-cert");
  });

  test("a node that starts before Redis waits for it", async (t) => {
    const redis = await startRedis(t);
    await redis.kill();
    const node = await startNode(t, redis.url);
    assert.equal(await admits(node, 13), false);

    await redis.start();

    await readiness(node, 200);
    await (await login(t, node, 13)).assertSeated();
  });

  test("another prefix or database is another cluster", async (t) => {
    const redis = await startRedis(t);
    const nodes = await Promise.all([
      startNode(t, redis.url),
      startNode(t, redis.url, { flags: ["--redis-prefix", "staging"] }),
      startNode(t, `${redis.url}/1`),
    ]);

    const devices = [];
    for (const node of nodes) devices.push(await login(t, node, 13));
    for (const device of devices) await device.assertSeated();
    await operate(nodes[0], "PUT", "/users/14/ban");

    assert.deepEqual(await Promise.all(nodes.map((node) => admits(node, 14))), [false, true, true]);
    const records = await redis.call("KEYS", "*:owner:*");
    assert.deepEqual(records.sort(), ["oneseat:v2:owner:13", "staging:v2:owner:13"]);
    assert.equal(await redis.subscribers("MetadataHub:all"), 1);
  });
});

describe("bans", TOGETHER, () => {
  test("outlive an empty Redis, and then a restart of every node", async (t) => {
    const { redis, nodes } = await startCluster(t, 2);
    await operate(nodes[0], "PUT", "/users/13/ban");
    await operate(nodes[1], "PUT", "/users/14/ban?duration=2h");
    await operate(nodes[1], "PUT", "/tokens/stolen/revocation");
    const { ban } = await operate(nodes[0], "GET", "/users/14");

    await redis.kill();
    await redis.start();
    await settled(redis, ...nodes);
    for (const node of nodes) node.signal("SIGTERM");
    for (const node of nodes) assert.equal(await node.exited(), 0);
    const fresh = await startNode(t, redis.url);

    const admitted = [admits(fresh, 13), admits(fresh, 14), admits(fresh, 15, { jti: "stolen" }), admits(fresh, 15)];
    assert.deepEqual(await Promise.all(admitted), [false, false, false, true]);
    assert.deepEqual((await operate(fresh, "GET", "/users/14")).ban, ban);
  });

  test("reach a node that was the first to find Redis empty", async (t) => {
    const { redis, nodes } = await startCluster(t, 1);
    await operate(nodes[0], "PUT", "/users/13/ban");
    await nodes[0].cable.reset();
    await redis.kill();
    await redis.start();
    const fresh = await startNode(t, redis.url);
    const device = await login(t, fresh, 13);

    await nodes[0].cable.mend();

    await device.everyHubGets("DisconnectRequested");
    await settled(redis, fresh, ...nodes);
    assert.equal(await admits(fresh, 13), false);
  });

  test("reach a node that was cut off when they were made", async (t) => {
    const { redis, nodes } = await startCluster(t, 2);
    const device = await login(t, nodes[1], 13);

    await nodes[1].cable.reset();
    await redis.call("ZADD", "oneseat:v2:{home}:bans", "inf", "user:13");
    await nodes[1].cable.mend();

    await device.everyHubGets("DisconnectRequested");
    assert.equal(await admits(nodes[1], 13), false);
  });
});
