// What operators and backends ask of the real binary: bans that last, and requests that cost little.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readdirSync, writeFileSync } from "node:fs";
import { Agent, createServer, request } from "node:http";
import { join } from "node:path";
import { test } from "node:test";

import { ADMIN_TOKEN, operate, startCluster } from "./helpers/cluster.js";
import { login } from "./helpers/device.js";
import { eventually } from "./helpers/inbox.js";
import { gather } from "./helpers/osu.js";
import { scratchDirectory } from "./helpers/program.js";
import { Oneseat, startServer } from "./helpers/server.js";

const headers = { Authorization: `Bearer ${ADMIN_TOKEN}` };
const start = (t, folder = scratchDirectory(), wrapper = []) =>
  startServer(t, ["--data-dir", folder], { env: { ONESEAT_ADMIN_TOKEN: ADMIN_TOKEN }, wrapper });
const banned = async (server) => (await operate(server, "GET", "/bans")).items.map(({ id }) => id);

test("a ban reaches the other process of a rollout, and outlasts both", async (t) => {
  const folder = scratchDirectory();
  const [old, next] = await Promise.all([start(t, folder), start(t, folder)]);
  const player = await login(t, old, 13);
  assert.deepEqual(readdirSync(folder), []);

  await operate(next, "PUT", "/users/13/ban");
  await player.everyHubGets("DisconnectRequested");
  await operate(next, "PUT", "/users/14/ban");
  await operate(old, "DELETE", "/users/14/ban");
  await eventually("the lift to arrive", async () => (await banned(next)).length === 1);

  for (const server of [old, next]) server.signal("SIGKILL");
  const later = await start(t, folder);
  assert.deepEqual(await banned(later), ["13"]);
  await assert.rejects(login(t, later, 13), /403/);
});

test("a check beside a running server leaves its folder whole", async (t) => {
  const folder = scratchDirectory();
  const server = await start(t, folder);
  await operate(server, "PUT", "/users/13/ban");
  const files = readdirSync(folder);

  assert.equal(await new Oneseat(t, ["check", "--dev", "--data-dir", folder]).exited(), 0);

  assert.deepEqual(readdirSync(folder), files);
  await operate(server, "PUT", "/users/14/ban");
  server.signal("SIGKILL");
  assert.deepEqual(await banned(await start(t, folder)), ["13", "14"]);
});

test("the commands reach an id that a URL would drop, and say what they replaced", async (t) => {
  const server = await start(t);
  const options = { env: { ONESEAT_ADMIN_TOKEN: ADMIN_TOKEN, ONESEAT_ADMIN_URL: server.adminUrl } };
  const run = (...args) => new Oneseat(t, args, options);
  await run("ban", "..", "--lift").logged("User .. was not banned.");
  await run("ban", "..").logged("User .. is banned until lifted.");
  await run("ban", "..", "--for=1d").logged("This replaces one that lasted until lifted.");
  assert.deepEqual(await banned(server), [".."]);
});

test("a server whose bans cannot be read does not start", async (t) => {
  const folder = scratchDirectory();
  writeFileSync(join(folder, "oneseat.sqlite"), "not what it should be ".repeat(100));
  const listeners = ["--listen=127.0.0.1:0", "--admin-listen=127.0.0.1:0"];
  const server = new Oneseat(t, ["serve", "--dev", "--data-dir", folder, ...listeners]);
  await server.logged(`cannot read the data folder ${folder}`, "not a database");
  assert.equal(await server.exited(), 1);
});

test("the drain command is not misled by a balancer that asks another node", async (t) => {
  const { nodes: [drained, other] } = await startCluster(t, 2);
  const player = await login(t, drained, 13);
  await gather(player);
  let polls = 0;
  const balancer = createServer(async ({ method, url }, answer) => {
    polls += 1;
    answer.end(JSON.stringify(await operate(method === "POST" ? drained : other, method, url)));
  });
  await once(balancer.listen(0, "127.0.0.1"), "listening");
  t.after(() => balancer.close().closeAllConnections());

  const command = new Oneseat(t, ["drain", `--admin-url=http://127.0.0.1:${balancer.address().port}`]);
  await eventually("the command to go on asking", () => polls > 3);
  await player.stop();
  await command.logged("The server has exited.");
});

test("a ban that a silent node has not confirmed is in force, and so is logged", async (t) => {
  const [asked, silent] = (await startCluster(t, 2)).nodes;
  silent.signal("SIGSTOP");

  assert.equal((await asked.admin("/users/13/ban", { method: "PUT", headers })).status, 503);

  assert.deepEqual(await banned(asked), ["13"]);
  await asked.logged("[user:13] an operator banned this user until lifted");
});

test("health checks are answered beside hundreds of kept-alive backends", async (t) => {
  const server = await start(t);
  const agent = new Agent({ keepAlive: true, maxFreeSockets: Infinity });
  t.after(() => agent.destroy());
  const publish = () =>
    new Promise((resolve, reject) => {
      const answered = (answer) => answer.resume().on("end", () => resolve(answer.statusCode));
      const sent = request(`${server.adminUrl}/publish`, { method: "POST", headers, agent }, answered);
      sent.on("error", reject).end('{"hub":"metadata","all":true,"target":"News"}');
    });
  let [served, isChecked] = [0, false];
  const backends = Array.from({ length: 300 }, async () => {
    assert.equal(await publish(), 200);
    served += 1;
    while (!isChecked) assert.equal(await publish(), 200);
  });
  const check = async () => {
    await eventually("every backend to be served", () => served === 300);
    assert.equal((await server.admin("/healthz")).status, 200);
  };
  await Promise.all([...backends, check().finally(() => (isChecked = true))]);
});

test("large bodies of any shape are refused within a cap on memory", async (t) => {
  const server = await start(t, undefined, ["prlimit", `--data=${160 * 2 ** 20}`]);
  const zeros = `[${"0,".repeat(2_000_000)}0]`;
  const keys = `{${Array.from({ length: 400_000 }, (_, n) => `"${n.toString(36)}":0`)}}`;
  const entry = (fields) => `{"hub":"metadata","target":"T",${fields}}`;
  const call = (list) => entry(`"all":true,"arguments":${list}`);
  const publish = async (body) => (await server.admin("/publish", { method: "POST", headers, body })).status;
  // The server reads two at a time. In a debug build, a longer queue could outwait the listener.
  assert.deepEqual(await Promise.all([call(`[${zeros}]`), call(`[${keys}]`)].map(publish)), [413, 413]);
  assert.equal(await publish(call(zeros)), 400);
  assert.equal(await publish(zeros), 413);
  assert.equal(await publish(entry(`"user":${zeros}`)), 400);
});
