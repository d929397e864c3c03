// The faults of osu-web's services, for a seeded run.

import { setTimeout as sleep } from "node:timers/promises";

import { layCable } from "./cable.js";
import { eventually } from "./inbox.js";
import { startRedis } from "./redis.js";

/** Gives `{ between, pick, shuffled }`, which depend on the seed alone. */
export function dice(seed) {
  let state = (seed * 2_654_435_761) % 2_147_483_646 + 1;
  const between = (low, high) => low + ((state = (state * 48_271) % 2_147_483_647) % (high - low + 1));
  const shuffled = (list) => {
    const rest = [...list];
    return list.map(() => rest.splice(between(0, rest.length - 1), 1)[0]);
  };
  return { between, pick: (list) => list[between(0, list.length - 1)], shuffled };
}

/**
 * Gives the variables with which a server can be hit, and the faults by service and name. A fault
 * begins when it is called, and gives the function that ends it. `web` needs a MySQL of its own.
 */
export async function prepareFaults(t, web) {
  let [primary, replica] = [web.redis, await startRedis(t)];
  await primary.call("CONFIG", "SET", "repl-diskless-sync-delay", 0);
  await replica.call("REPLICAOF", "127.0.0.1", primary.port);
  const redis = await layCable(t, primary);
  const interop = await layCable(t, { port: Number(new URL(web.interop.url).port) });
  const pool = web.mysql.connect(web.name);
  t.after(() => pool.end());
  const session = await pool.getConnection();

  const spell = (begin, end) => () => session.query(begin).then(() => () => session.query(end));
  const network = (cable) => ({
    cut: () => cable.reset().then(() => cable.mend),
    silence: () => cable.blackhole().then(() => cable.mend),
    delay: () => cable.delay(100).then(() => () => cable.delay(0)),
  });
  const hasReplica = (server) =>
    eventually("a replica", async () => /state=online/.test(await server.call("INFO", "replication")));
  const faults = {
    MySQL: {
      ...network(web.cable),
      // The administrator, who plays osu-web, can still write.
      "fail-over": async () => {
        await session.query("SET GLOBAL read_only = ON");
        return () => session.query("SET GLOBAL read_only = OFF").then(() => web.cable.mend());
      },
      lock: spell("LOCK TABLES multiplayer_rooms WRITE, scores WRITE, phpbb_users WRITE", "UNLOCK TABLES"),
      limit: spell("SET GLOBAL max_prepared_stmt_count = 0", "SET GLOBAL max_prepared_stmt_count = DEFAULT"),
    },
    Redis: {
      ...network(redis),
      "fail-over": async () => {
        await hasReplica(primary);
        await primary.call("FAILOVER");
        [primary, replica] = [replica, primary];
        return () => hasReplica(primary).then(() => redis.pointAt(primary.port));
      },
    },
    "osu-web": {
      ...network(interop),
      errors: async () => {
        web.interop.intercept = () => [502];
        return () => (web.interop.intercept = undefined);
      },
    },
  };
  const env = { REDIS_HOST: `127.0.0.1:${redis.port}`, SHARED_INTEROP_DOMAIN: `http://127.0.0.1:${interop.port}` };
  return { env, faults };
}

/** Hits one service with each of its faults in turn until `isOver`, and notes them in `diary`. */
export async function keepHitting(service, faults, { between, shuffled }, isOver, diary) {
  for (;;) {
    for (const name of shuffled(Object.keys(faults))) {
      await sleep(between(200, 2000));
      if (isOver()) return;
      // Some outlast every deadline of the server.
      const time = between(0, 5) === 0 ? between(5000, 12_000) : between(100, 1500);
      diary.push(`${service} ${name} ${time} ms`);
      const end = await faults[name]();
      await sleep(time);
      await end();
    }
  }
}
