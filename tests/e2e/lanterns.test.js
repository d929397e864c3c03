// The page of examples/lanterns in Chromium.

import assert from "node:assert/strict";
import { test } from "node:test";

import { openPage } from "./helpers/browser.js";
import { startBalancer, startExample } from "./helpers/examples.js";
import { eventually } from "./helpers/inbox.js";
import { startRedis } from "./helpers/redis.js";

async function secondsLeft(page) {
  return Number((await page.getByText(/^\d+ s left$/).textContent()).split(" ")[0]);
}

/** Waits until the page has shown the match's clock go down. */
async function playsOn(page) {
  const before = await secondsLeft(page);
  await eventually("the match's clock to run", async () => (await secondsLeft(page)) < before);
}

test("a match goes on through a reload, a rollout, a kill and a second tab", async (t) => {
  const flags = ["--dev", `--redis-url=redis://127.0.0.1:${(await startRedis(t)).port}`];
  const start = () => startExample(t, "lanterns", flags);
  const first = await start();
  const balancer = await startBalancer(t, first);
  const page = await openPage(t, { viewport: { width: 640, height: 800 } });
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  await page.goto(balancer.url);
  await page.getByLabel("Your name").fill("<b>red</b>");
  await page.getByRole("button", { name: "Play" }).click();
  await page.getByText("<b>red</b>: ").waitFor();
  await playsOn(page);

  const instances = [];
  page.context().on("request", (request) => instances.push(new URL(request.url()).searchParams.get("client_session_id")));
  await page.reload();
  await playsOn(page);
  assert.equal(first.lines("new client instance").length, 0);

  const second = (balancer.target = await start());
  first.signal("SIGTERM");
  assert.equal(await first.exited(), 0);
  await playsOn(page);

  balancer.target = await start();
  second.signal("SIGKILL");
  await page.getByText("Reconnecting").waitFor();
  await playsOn(page);

  // A window that a page opens has a copy of its storage, as a duplicated tab has.
  const [tab] = await Promise.all([page.waitForEvent("popup"), page.evaluate(() => void globalThis.open("/"))]);
  await page.getByText("You are playing in another tab now.").waitFor();
  await playsOn(tab);
  assert.equal(new Set(instances.filter(Boolean)).size, 2);
  assert.deepEqual(faults, []);
});
