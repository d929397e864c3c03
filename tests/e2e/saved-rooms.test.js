// A game of examples/tables outlives its process, under the official client.

import assert from "node:assert/strict";
import { join } from "node:path";
import { describe, test } from "node:test";

import { Device } from "./helpers/device.js";
import { startExample } from "./helpers/examples.js";
import { scratchDirectory } from "./helpers/program.js";
import { startRedis } from "./helpers/redis.js";
import { AUDIENCE, PUBLIC_KEY_FILE } from "./helpers/tokens.js";

/** Gives a function that starts one more process of the same site. */
function site(t, flags = []) {
  const folder = scratchDirectory();
  const shared = [`--database=${join(folder, "tables.sqlite")}`, `--jwt-public-key=${PUBLIC_KEY_FILE}`];
  const env = { ONESEAT_DATA_DIR: folder, ONESEAT_JWT_AUDIENCE: AUDIENCE };
  return () => startExample(t, "tables", [...shared, ...flags], env);
}

const cluster = async (t) => site(t, [`--redis-url=redis://127.0.0.1:${(await startRedis(t)).port}`]);

/** Red opens a table on `home`, and blue joins from `other`. Red has marked cell 0, and is to be answered. */
async function beginGame(t, home, other) {
  const [red, blue] = [new Device(t, home, "red"), new Device(t, other, "blue")];
  const table = await (await red.connect("play")).invoke("Open", "A table");
  await (await blue.connect("play")).invoke("Sit", table.id);
  await red.play.invoke("Play", 0);
  return { red, blue };
}

/** Connects again, and gives the marks on the board that greets the player. */
async function comeBack(device, node) {
  const [view] = await (await device.connect("play", node)).next("Table");
  return view.board.flatMap((mark, cell) => (mark === null ? [] : [cell]));
}

/** After cells 0 and 3. */
async function redWins({ red, blue }) {
  await red.play.invoke("Play", 1);
  await blue.play.invoke("Play", 4);
  await red.play.invoke("Play", 2);
  for (const { play } of [red, blue]) assert.equal((await play.next("Finished"))[0].winner, "red");
}

describe("a game goes on", { concurrency: true }, () => {
  test("when a single server is killed and started again", async (t) => {
    const start = site(t);
    const first = await start();
    const game = await beginGame(t, first, first);
    await game.blue.play.invoke("Play", 3);
    first.signal("SIGKILL");
    await first.exited();

    const second = await start();
    for (const player of [game.red, game.blue]) assert.deepEqual(await comeBack(player, second), [0, 3]);
    await redWins(game);
  });

  test("when a single server's drain times out", async (t) => {
    const start = site(t, ["--drain-timeout=100ms"]);
    const first = await start();
    const game = await beginGame(t, first, first);
    await game.blue.play.invoke("Play", 3);
    first.signal("SIGTERM");
    assert.equal(await first.exited(), 0);

    const second = await start();
    assert.deepEqual([game.red, game.blue].flatMap(({ play }) => play.received("Finished")), []);
    for (const player of [game.red, game.blue]) assert.deepEqual(await comeBack(player, second), [0, 3]);
    await redWins(game);
  });

  for (const signal of ["SIGKILL", "SIGTERM", "SIGSTOP"]) {
    test(`on another node after ${signal}, and a call made meanwhile takes effect once`, async (t) => {
      const start = await cluster(t);
      const [home, other] = [await start(), await start()];
      const game = await beginGame(t, home, other);

      home.signal(signal);
      await game.blue.play.invoke("Play", 3);
      if (signal === "SIGSTOP") home.signal("SIGCONT");
      const close = await game.red.play.closed();
      assert.equal(close?.allowReconnect, signal === "SIGKILL" ? undefined : true);
      assert.deepEqual(await comeBack(game.red, other), [0, 3]);
      if (signal === "SIGTERM") assert.equal(await home.exited(), 0);
      await redWins(game);
      assert.deepEqual(game.blue.play.received("TableClosed"), []);
    });
  }

  test("when every node of a cluster is killed", async (t) => {
    const start = await cluster(t);
    const nodes = [await start(), await start()];
    const game = await beginGame(t, ...nodes);
    await game.blue.play.invoke("Play", 3);
    for (const node of nodes) node.signal("SIGKILL");

    const next = await start();
    for (const player of [game.red, game.blue]) assert.deepEqual(await comeBack(player, next), [0, 3]);
    await redWins(game);
  });
});
