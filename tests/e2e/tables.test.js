// The page of examples/tables in Chromium, against the example's own binary.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";

import { openPage } from "./helpers/browser.js";
import { layCable } from "./helpers/cable.js";
import { startExample } from "./helpers/examples.js";
import { eventually } from "./helpers/inbox.js";
import { scratchDirectory } from "./helpers/program.js";

/** Starts the game, and gives its port. */
async function startGame(t) {
  const database = `--database=${join(scratchDirectory(), "tables.sqlite")}`;
  return (await startExample(t, "tables", ["--dev", database])).port;
}

async function logIn(t, port, name) {
  const page = await openPage(t, { viewport: { width: 480, height: 640 } });
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  t.after(() => assert.deepEqual(faults, []));
  await page.goto(`http://127.0.0.1:${port}/`);
  await page.getByLabel("Your name").fill(name);
  await press(page, "Log in");
  await sees(page, "The house table");
  return page;
}

const named = (page, name) => page.getByRole("button", { name, exact: true });
const press = (page, name) => named(page, name).click();
const sees = (page, text) => page.getByText(text).first().waitFor();

/** Two players at one table. Blue's link can be cut. */
async function beginGame(t) {
  const port = await startGame(t);
  const cable = await layCable(t, { port });
  const [red, blue] = await Promise.all([logIn(t, port, "red"), logIn(t, new URL(cable.url).port, "<b>blue</b>")]);
  await red.getByLabel("Table name").fill("<i>Red's</i>");
  await press(red, "Open a table");
  await blue.getByRole("listitem").filter({ hasText: "<i>Red's</i>" }).getByRole("button").click();
  await press(red, "Cell 1");
  await press(blue, "Cell 4");
  await named(red, "Cell 4 ○").waitFor();
  return { cable, red, blue };
}

test("a game goes on through a reload and a dropped link, and its loser sees the line on their return", async (t) => {
  const { cable, red, blue } = await beginGame(t);
  await red.reload();
  await cable.reset();
  await sees(red, "<b>blue</b>, wins: 0 (away)");
  await sees(blue, "Reconnecting");
  await press(red, "Cell 2");
  await cable.mend();
  await press(blue, "Cell 5");
  await named(red, "Cell 5 ○").waitFor();
  await sees(red, "Your turn");

  await cable.reset();
  await sees(red, "(away)");
  await press(red, "Cell 3");
  await sees(red, "You won, by three in a row.");
  await cable.mend();
  await sees(blue, "red won, by three in a row.");
  for (const page of [red, blue]) {
    assert.deepEqual(await page.locator(".won").allTextContents(), ["✕", "✕", "✕"]);
    await press(page, "Back to the lobby");
    await sees(page, "The house table");
  }
});

test("a game goes on in a second tab, and the first is told", async (t) => {
  const { red, blue } = await beginGame(t);
  const [tab] = await Promise.all([red.waitForEvent("popup"), red.evaluate(() => void globalThis.open("/"))]);
  await sees(red, "You logged in elsewhere");
  assert.equal(await red.locator("#board").isVisible(), false);
  await press(tab, "Cell 2");
  await press(blue, "Cell 5");
  await press(tab, "Cell 3");
  await sees(blue, "red won, by three in a row.");
});

test("nothing that a player types or presses is lost, and errors are plain", async (t) => {
  const cable = await layCable(t, { port: await startGame(t) });
  const page = await openPage(t);
  await page.goto(`http://127.0.0.1:${new URL(cable.url).port}/`);
  await page.getByLabel("Your name").fill("red");
  await cable.reset();
  await press(page, "Log in");
  await sees(page, "The server cannot be reached.");
  await cable.mend();
  await press(page, "Log in");

  const field = page.getByLabel("Message");
  await eventually("a refusal", async () => {
    await field.fill("hello");
    await field.press("Enter");
    await page.locator("#say:not([aria-busy])").waitFor();
    return (await page.getByRole("status").textContent()) === "Slow down.";
  });
  assert.equal(await field.inputValue(), "hello");

  const listings = () => cable.deliveries("The house table");
  await page.getByRole("button", { name: "Sit" }).hover();
  await page.mouse.down();
  const before = await listings();
  // Twice, since the first can take the last call that the rate limit has left for the click.
  await eventually("the list to be read again", async () => (await listings()) > before + 1);
  await page.mouse.up();
  await sees(page, "Waiting for an opponent.");
});
