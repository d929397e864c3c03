// The alert rules, under Prometheus's own checker and against a real server's metrics.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { fileURLToPath } from "node:url";

import { startOsuWeb } from "./helpers/osu-web.js";
import { Program, installed } from "./helpers/program.js";

const file = (path) => fileURLToPath(new URL(path, import.meta.url));
const RULES = file("../../docs/alerts.yml");

test("promtool accepts the rules, and each fires for its fault and not for a healthy node", async (t) => {
  for (const args of [["check", "rules", RULES], ["test", "rules", file("alerts.test.yml")]]) {
    assert.equal(await new Program(t, [installed("promtool"), ...args]).exited(), 0);
  }
});

test("the rules name only metrics that a server has, and reasons that the manual lists", async (t) => {
  const web = await startOsuWeb(t);
  const server = await web.serve();
  await fetch(`${server.url}/metadata/negotiate`, { method: "POST" });
  const device = await web.login(server, 13);
  await device.assertSeated();
  await device.stop();
  await server.metricReaches("oneseat_users", 0);

  const [rules, manual] = [RULES, file("../../docs/monitoring.md")].map((path) => readFileSync(path, "utf8"));
  for (const name of new Set(rules.match(/oneseat_\w+/g))) await server.metric(name);
  const reasons = [...rules.matchAll(/reason=~?"(.*?)"/g)].flatMap(([, names]) => names.split("|"));
  assert.notEqual(reasons.length, 0);
  assert.deepEqual(reasons.filter((reason) => !manual.includes(`\`${reason}\``)), []);
});
