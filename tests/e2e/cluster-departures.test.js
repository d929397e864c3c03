// A departure must reach a room on another node, whatever is on its way in the other direction.

import { test } from "node:test";

import { leavesNothing, startCluster } from "./helpers/cluster.js";
import { login } from "./helpers/device.js";
import { gather } from "./helpers/osu.js";

test("a room ends when its last event crosses its last member's departure", async (t) => {
  const { redis, nodes } = await startCluster(t, 2, { flags: ["--workers", "1"] });
  for (let round = 0; round < 10; round++) {
    const room = async () => {
      const member = (node, seat) => login(t, node, round * 2 + seat + 1, { hubs: ["multiplayer"] });
      const [local, remote] = await Promise.all(nodes.map(member));
      await gather(local, remote);
      // So that the other's departure is one event, with none after it.
      await local.multiplayer.invoke("TransferHost", remote.user);
      return [local, remote];
    };
    const [local, remote] = await room();

    // The guest's node finds both the event and the close waiting when it wakes.
    nodes[1].signal("SIGSTOP");
    await local.stop();
    await nodes[0].metricReaches("oneseat_users", 0);
    const left = remote.stop();
    await redis.call("PING");
    nodes[1].signal("SIGCONT");
    await left;
  }
  await leavesNothing(redis, nodes, []);
});
