// The client package, as `npm pack` makes it and a game installs it.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { cpSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { before, test } from "node:test";
import { setImmediate } from "node:timers/promises";
import { fileURLToPath, pathToFileURL } from "node:url";
import { isDeepStrictEqual, promisify } from "node:util";

import { MessagePackHubProtocol } from "@microsoft/signalr-protocol-msgpack";

import { startBalancer, startExample } from "./helpers/examples.js";
import { Inbox, eventually } from "./helpers/inbox.js";
import { scratchDirectory } from "./helpers/program.js";
import { exampleBinary, startServer } from "./helpers/server.js";
import { tokenFor, withBriefTokens } from "./helpers/tokens.js";

const here = (path) => fileURLToPath(new URL(path, import.meta.url));
const project = scratchDirectory();
const env = { ...process.env, PATH: here("node_modules/.bin") + delimiter + process.env.PATH };
const run = (command, args, cwd = project) => promisify(execFile)(command, args, { cwd, env });
let Client, applyChange;

before(async () => {
  cpSync(here("../../client"), join(project, "source"), { recursive: true });
  mkdirSync(join(project, "node_modules/@microsoft"), { recursive: true });
  symlinkSync(here("node_modules/signalr-11"), join(project, "node_modules/@microsoft/signalr"));
  const packed = (await run("npm", ["pack", "--silent"], join(project, "source"))).stdout.trim();

  // The game is a folder further in, so it finds the official client where the package's source did.
  const game = join(project, "game");
  mkdirSync(game);
  writeFileSync(join(game, "package.json"), '{ "type": "module" }');
  await run("npm", ["install", "--offline", "--legacy-peer-deps", "--no-audit", `../source/${packed}`], game);
  writeFileSync(join(game, "imports.js"), 'export * from "oneseat-client";');
  ({ Client, applyChange } = await import(pathToFileURL(join(game, "imports.js"))));
});

function connect(t, { url }, token, configure) {
  const client = new Client({ url, token, configure });
  t.after(() => client.stop());
  return client;
}

const reaches = (hub, state) => eventually(`the state ${state}`, () => hub.state === state);

test("a wrong argument, method or field is a compile error", async () => {
  const game = join(project, "game");
  cpSync(here("../../examples/lanterns/page/hubs.d.ts"), join(game, "hubs.d.ts"));
  const lines = [
    'import { Client } from "oneseat-client";',
    'import type { Hubs } from "./hubs.js";',
    'const hub = new Client<Hubs>({ url: "", token: () => "" }).hub("lanterns");',
    'hub.send("Steer", 1, 0, 1); hub.onView("cave", (view) => view?.seconds.toFixed()); hub.on("Lost", () => {});',
    'hub.send("Steer", 1, "left", 1);',
    'hub.invoke("Dig");',
    'hub.onView("cave", (view) => view?.gold);',
  ];
  writeFileSync(join(game, "main.ts"), lines.join("\n"));
  const flags = ["--noEmit", "--strict", "--module", "nodenext", "--target", "es2022"];
  const { stdout } = await run("tsc", ["main.ts", ...flags], game).catch((failure) => failure);
  assert.deepEqual(stdout.match(/^\S+\(\d+/gm), ["main.ts(5", "main.ts(6", "main.ts(7"]);
});

test("changes apply as they do on the server", () => {
  for (const line of readFileSync(here("../support/patches.jsonl"), "utf8").trim().split("\n")) {
    const [old, change, changed] = JSON.parse(line);
    assert.deepEqual(applyChange(old, change), changed, line);
    assert.deepEqual(old, JSON.parse(line)[0]);
  }
});

test("views arrive in MessagePack, and two spectators' stay equal", async (t) => {
  const game = await startExample(t, "lanterns", ["--dev"]);
  const enter = (user, configure) => {
    const token = async () => (await fetch(`${game.url}/dev/token?user=${user}`)).text();
    const [hub, views] = [connect(t, game, token, configure).hub("lanterns"), []];
    hub.onView("cave", (view) => views.push(view));
    return { hub, views };
  };
  const player = enter("red");
  const [early, late] = [enter("blue", (builder) => builder.withHubProtocol(new MessagePackHubProtocol())), enter("green")];
  await player.hub.invoke("Play");
  await eventually("the match", () => player.views.length > 0);
  await early.hub.invoke("Watch");
  await eventually("many patches", () => early.views.length > 30);

  await late.hub.invoke("Watch");
  const whole = await eventually("a whole view", () => late.views[0]);
  await eventually("the same view", () => early.views.some((view) => isDeepStrictEqual(view, whole)));
});

test("it waits for a server, follows a drain, and stops for good when displaced", async (t) => {
  const balancer = await startBalancer(t, { port: 1 });
  const hub = connect(t, balancer, () => tokenFor(7)).hub("metadata");
  const answered = hub.invoke("GetChangesSince", 1);
  const [old, next] = await Promise.all([startServer(t, ["--drain-notice", "100ms"]), startServer(t)]);
  const route = ({ url }) => (balancer.target = { port: new URL(url).port });
  route(old);
  await answered;

  route(next);
  await old.beginDrain();
  assert.equal(await old.exited(), 0);
  await next.metricReaches("oneseat_users", 1);

  const other = connect(t, next, () => tokenFor(7)).hub("metadata");
  await reaches(hub, "loggedOut");
  await assert.rejects(hub.invoke("GetChangesSince", 1), /loggedOut/);
  await other.invoke("GetChangesSince", 1);
});

test("a logout on one hub ends the others, which would log the new device out", async (t) => {
  const [server, valid] = [await startServer(t), tokenFor(7)];
  let token = () => valid;
  const laptop = connect(t, server, () => token());
  await laptop.hub("metadata").connected();
  token = () => Promise.reject(new Error("offline"));
  const waiting = laptop.hub("spectator");
  await statesOf(waiting)("connecting");

  const desktop = connect(t, server, () => tokenFor(7)).hub("metadata");
  await reaches(laptop.hub("metadata"), "loggedOut");
  token = () => valid;
  assert.deepEqual([waiting.state, laptop.hub("multiplayer").state], ["loggedOut", "loggedOut"]);
  await desktop.invoke("GetChangesSince", 1);
});

test("it refreshes its token on the open connection, again after a failure, and gives up on one that is refused", async (t) => {
  const server = await startServer(t, ["--close-on-token-expiry", "--jwt-leeway", "0s"]);
  await withBriefTokens(4, async ({ brief, accepted }) => {
    let [tokens, hasFailed] = [0, false];
    const reportRefreshes = (builder) => {
      const connection = builder.build();
      connection.onAuthenticationRefreshed(accepted);
      builder.build = () => connection;
    };
    const states = [];
    const token = () => {
      if (hasFailed || states.length === 0) return tokens++, brief(7);
      hasFailed = true;
      throw new Error("The issuer is away.");
    };
    const client = connect(t, server, token, reportRefreshes);
    client.hub("metadata").onState((state) => states.push(state));
    try {
      await eventually("the first token to be long gone", () => tokens > 4 || states.some((it) => it !== "connected"));
      assert.deepEqual(states, ["connected"]);
    } finally {
      await client.stop();
    }
  });

  await reaches(connect(t, server, () => "nonsense").hub("metadata"), "stopped");
});

test("a refresh that is refused is not tried again", async (t) => {
  const server = await startServer(t);
  let [connection, token] = [null, tokenFor(7)];
  const keep = (builder) => {
    connection = builder.build();
    builder.build = () => connection;
  };
  await connect(t, server, () => token, keep).hub("metadata").connected();
  token = "nonsense";

  t.mock.timers.enable({ apis: ["setTimeout"] });
  const refused = connection.refreshAuthentication();
  const retries = t.mock.method(connection, "refreshAuthentication").mock;
  await assert.rejects(refused, /401/);
  t.mock.timers.tick(15_000);
  t.mock.timers.reset();
  assert.equal(retries.callCount(), 0);
});

test("a listener's result answers the server", async (t) => {
  const server = await startServer(t, [], { binary: exampleBinary("streams"), command: [] });
  const [asker, rival] = [1, 2].map((user) => connect(t, server, () => tokenFor(user)).hub("arena"));
  rival.on("Challenge", async (from) => from === "1");
  await rival.connected();
  assert.equal(await asker.invoke("Challenge", "2"), true);

  const reports = t.mock.method(console, "error", () => {}).mock;
  asker.on("Challenge", () => assert.fail("a mistake in the game"));
  await rival.invoke("Challenge", "1").catch(() => {});
  assert.match(String(reports.calls[0].arguments), /a mistake in the game/);
});

/** Collects the hub's states, each with its error's text. */
function statesOf(hub) {
  const states = new Inbox("the hub's states");
  hub.onState((state, error) => states.push({ state, reason: String(error), at: performance.now() }));
  return (wanted) => states.take(`the state ${wanted}`, ({ state }) => state === wanted);
}

test("it stops, and says why, when the hub refuses it or a reconnect is refused", async (t) => {
  const server = await startServer(t);
  // The Close may come before or after the official client's start has ended.
  for (let round = 0; round < 20; round++) {
    const [hub, states] = [connect(t, server, () => tokenFor("no number")).hub("spectator"), []];
    hub.onState((state) => states.push(state));
    assert.match((await statesOf(hub)("stopped")).reason, /32-bit integer/);
    assert(!states.includes("connecting"), "it tried again");
  }

  const balancer = await startBalancer(t, { port: new URL(server.url).port });
  const next = statesOf(connect(t, balancer, () => tokenFor(7)).hub("metadata"));
  await next("connected");
  balancer.target = { port: new URL((await startServer(t, ["--jwt-audience=another"])).url).port };
  server.signal("SIGKILL");
  assert.match((await next("stopped")).reason, /401/);
});

test("it waits longer each time that a new connection is closed", async (t) => {
  const server = await startServer(t, ["--max-message-size=1024"]);
  const hub = connect(t, server, () => tokenFor(7)).hub("metadata");
  const next = statesOf(hub);
  await next("connected");
  for (const shortest of [100, 350, 850]) {
    hub.send("GetChangesSince", "x".repeat(2000));
    const [closed, opened] = [await next("reconnecting"), await next("connected")];
    assert(opened.at - closed.at >= shortest, `${opened.at - closed.at} ms`);
  }
});

test("a listener that throws is reported, and stops nothing else", async (t) => {
  const reports = t.mock.method(console, "error", () => {}).mock;
  const hub = connect(t, await startServer(t), () => tokenFor(7)).hub("metadata");
  hub.onState((state) => assert.notEqual(state, "connected"));
  await statesOf(hub)("connected");
  await hub.invoke("GetChangesSince", 1);
  assert.equal(reports.callCount(), 1);
});

test("a call with an upload that a drain refuses is not made again", async (t) => {
  const refuse = (builder) => {
    const connection = builder.build();
    connection.invoke = () => Promise.reject(new Error("ServerShuttingDownException"));
    builder.build = () => connection;
  };
  const hub = connect(t, await startServer(t), () => tokenFor(7), refuse).hub("metadata");
  await hub.connected();
  const upload = hub.invoke("Sum", { subscribe() {} });
  await hub.connected();
  await Promise.all([assert.rejects(upload, /ServerShuttingDownException/), setImmediate().then(() => hub.stop())]);
});
