// What the official client and the operator see of a refused second login.

import assert from "node:assert/strict";
import { test } from "node:test";

import { operate, startCluster } from "./helpers/cluster.js";
import { Device, login } from "./helpers/device.js";
import { gather } from "./helpers/osu.js";
import { scratchDirectory } from "./helpers/program.js";
import { startServer } from "./helpers/server.js";

test("with refuse-if-busy, a laptop on another node cannot end a match on the desktop", async (t) => {
  const { nodes } = await startCluster(t, 2, { flags: ["--second-login", "refuse-if-busy"] });
  const [desktop, laptop] = [await login(t, nodes[0], 13), new Device(t, nodes[1], 13)];
  await gather(desktop);

  for (let tries = 0; tries < 3; tries++) {
    await assert.rejects(laptop.connect("metadata"), {
      message: "Server returned handshake error: This user is already logged in on another device.",
    });
  }
  await desktop.assertSeated();
  const { history } = await operate(nodes[0], "GET", "/users/13");
  const refusals = history.filter((entry) => entry.event === "refused_second_login");
  assert.deepEqual(refusals.map((entry) => entry.instance), [laptop.instance]);

  await desktop.multiplayer.invoke("LeaveRoom");
  await laptop.connect("metadata");
  await desktop.everyHubGets("DisconnectRequested");
});

for (const signal of ["SIGTERM", "SIGKILL"]) {
  test(`a displaced game that has not logged out is told by the next process too, after ${signal}`, async (t) => {
    const env = { ONESEAT_DATA_DIR: scratchDirectory() };
    const [old, next] = await Promise.all([0, 1].map(() => startServer(t, ["--drain-notice", "100ms"], { env })));
    const background = await login(t, old, 13, { hubs: ["metadata"] });
    const owner = await login(t, old, 13, { hubs: ["metadata"] });
    await background.metadata.closed();

    old.signal(signal);
    await owner.metadata.closed();
    await owner.connect("metadata", next);
    await (await background.connect("metadata", next)).next("DisconnectRequested");
    await owner.metadata.invoke("GetChangesSince", 0);
  });
}
