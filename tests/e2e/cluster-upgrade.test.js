// New nodes take over from those of format version 1, which this file plays.

import assert from "node:assert/strict";
import { join } from "node:path";
import { describe, test } from "node:test";

import { createClient } from "@redis/client";

import { TOGETHER, operate, readiness, startNode } from "./helpers/cluster.js";
import { HUBS, login } from "./helpers/device.js";
import { startExample } from "./helpers/examples.js";
import { eventually } from "./helpers/inbox.js";
import { scratchDirectory } from "./helpers/program.js";
import { startRedis } from "./helpers/redis.js";
import { tokenFor } from "./helpers/tokens.js";
import { bearer, negotiate } from "./helpers/wire.js";

const OLD_ID = "00000000000000ab";
const statusFor = async (node, user, claims) => (await negotiate(node, bearer(tokenFor(user, claims)))).status;

/** Answers each node's request for a report, as an old node does. */
const REPORT = `
  local report = '\\1' .. cmsgpack.pack({node = ARGV[1], drain = ARGV[2] == 'true' and {seconds_left = 9} or nil})
  local body = string.char(0xc4, #report) .. report
  local function field(name) return string.char(0xa0 + #name) .. name end
  local response = '\\1\\129' .. field('message') .. '\\129' .. field('Response') .. '\\129' .. field('body') .. body
  for _, channel in ipairs(redis.call('PUBSUB', 'CHANNELS', 'oneseat:v1:db0:node:*')) do
    if not string.find(channel, ARGV[1]) then redis.call('PUBLISH', channel, response) end
  end`;

async function startOldNode(t, redis) {
  const old = { isDraining: false };
  const renew = () => redis.call("HSET", "oneseat:v1:nodes", OLD_ID, `${Date.now() + 6000} epoch`).catch(() => {});
  await renew();
  const timer = setInterval(renew, 1000);
  const listener = await createClient({ url: redis.url, socket: { reconnectStrategy: false } })
    .on("error", () => {})
    .connect();
  await listener.subscribe(`oneseat:v1:db0:node:${OLD_ID}`, (request) => {
    if (request.includes("Report")) redis.call("EVAL", REPORT, 0, OLD_ID, old.isDraining).catch(() => {});
  });
  old.kill = () => clearInterval(timer);
  t.after(old.kill);
  return old;
}

describe("after format version 1", TOGETHER, () => {
  test("a node waits for the old ones to drain, and takes none of their users", async (t) => {
    const redis = await startRedis(t);
    const old = await startOldNode(t, redis);
    await redis.call("SET", "oneseat:v1:seat:1", "\x01a seat");
    await redis.call("ZADD", "oneseat:v1:denied", "inf", "user:13");

    const node = await startNode(t, redis.url);
    assert.match(await (await node.admin("/readyz")).text(), /previous release is not draining/);
    assert.equal(await statusFor(node, 2), 503);

    old.isDraining = true;
    await readiness(node, 200);
    assert.equal(await statusFor(node, 13), 403);
    // Each is awaited, or one still on its way could displace the later login.
    for (const hub of HUBS) await assert.rejects(login(t, node, 1, { hubs: [hub] }));
    const device = await login(t, node, 2);
    assert.match(await redis.call("GET", "oneseat:v1:seat:2"), /newer node/);

    await redis.call("DEL", "oneseat:v1:seat:1");
    await (await login(t, node, 1)).assertSeated();
    await redis.call("ZADD", "oneseat:v1:denied", "inf", "user:2");
    await device.everyHubGets("DisconnectRequested");
  });

  test("a cluster task starts once the old nodes drain", async (t) => {
    const redis = await startRedis(t);
    const old = await startOldNode(t, redis);
    const database = join(scratchDirectory(), "tables.sqlite");
    const node = await startExample(t, "tables", ["--dev", "--redis-url", redis.url, "--database", database]);
    await node.logged("previous release is not draining");

    old.isDraining = true;

    await node.logged("running the task champion");
    assert.match(node.output.all.join("\n"), /is draining or gone[^]*running the task champion/);
  });

  test("an old node that was killed holds nobody for longer than its lease", async (t) => {
    const redis = await startRedis(t);
    (await startOldNode(t, redis)).kill();
    await redis.call("SET", "oneseat:v1:seat:1", "\x01a seat");

    const node = await startNode(t, redis.url);

    await readiness(node, 200);
    await (await login(t, node, 1)).assertSeated();
  });

  test("bans and revocations move over, once", async (t) => {
    const redis = await startRedis(t);
    const inHours = (hours) => (Date.now() + hours * 3_600_000) * 1000;
    const ends = { "user:13": "inf", "user:14": inHours(1), "user:15": inHours(-1), "user:16": "-inf" };
    for (const [name, end] of Object.entries({ ...ends, "token:stolen": "inf" })) {
      await redis.call("ZADD", "oneseat:v1:denied", end, name);
    }

    const node = await startNode(t, redis.url);

    assert.deepEqual(await Promise.all([13, 14, 15, 16].map((user) => statusFor(node, user))), [403, 403, 200, 200]);
    assert.equal(await statusFor(node, 17, { jti: "stolen" }), 401);
    await operate(node, "DELETE", "/users/13/ban");
    await eventually("the mark", () => redis.call("EXISTS", "oneseat:v2:{home}:upgraded"));
    await redis.call("DEL", "oneseat:v2:{home}:ban-changes");
    assert.equal(await statusFor(await startNode(t, redis.url), 13), 200);
  });
});
