// A departure must reach a room on another node, whatever is on its way in the other direction.

import { test } from "node:test";

import { leavesNothing, startCluster } from "./helpers/cluster.js";
import { login } from "./helpers/device.js";
import { gather } from "./helpers/osu.js";

test("rooms end when their members on two nodes all leave at once", async (t) => {
  const { redis, nodes } = await startCluster(t, 2);
  for (let round = 0; round < 20; round++) {
    const members = Array.from({ length: 8 }, (_, seat) =>
      login(t, nodes[seat % 2], round * 8 + seat + 1, { hubs: ["multiplayer"] }),
    );
    const devices = await Promise.all(members);
    await gather(...devices);
    await Promise.all(devices.map((device) => device.stop()));
  }
  await leavesNothing(redis, nodes, []);
});
