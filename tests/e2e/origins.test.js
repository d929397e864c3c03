// Pages on other origins: CORS, the upgrade's Origin, and the official client in a real browser.

import assert from "node:assert/strict";
import { test } from "node:test";

import { connectFromPage, loadOfficialClient, openPage, startSite } from "./helpers/browser.js";
import { PROTOCOLS, login } from "./helpers/device.js";
import { startServer } from "./helpers/server.js";
import { tokenFor } from "./helpers/tokens.js";
import { negotiate, stranger, tryUpgrade } from "./helpers/wire.js";

const GAME = "https://game.example";
const FOREIGN = "https://other.example";
const BROWSER_HEADERS = ["authorization", "x-requested-with", "x-signalr-user-agent"];

function preflight(server, origin) {
  return fetch(`${server.url}/metadata/negotiate?negotiateVersion=1`, {
    method: "OPTIONS",
    headers: {
      Origin: origin,
      "Access-Control-Request-Method": "POST",
      "Access-Control-Request-Headers": BROWSER_HEADERS.join(),
    },
  });
}

for (const [flags, origin, allowed] of [
  [["--allow-origin", GAME], GAME, true],
  [["--allow-origin", "*"], FOREIGN, true],
  [["--allow-origin", "https://*.portal.example"], "https://game.portal.example", true],
  [["--allow-origin", "file://"], "file://", true],
  [["--allow-origin", GAME], FOREIGN, false],
  [["--allow-origin", GAME], `${GAME}.other.example`, false],
  [["--allow-origin", GAME], "null", false],
  [[], GAME, false],
]) {
  test(`${origin} is ${allowed ? "let in" : "kept out"} with ${flags.join(" ") || "no flag"}`, async (t) => {
    const server = await startServer(t, flags);
    const headers = { ...stranger(), Origin: origin };

    const asked = await preflight(server, origin);
    const answers = [asked, await negotiate(server, headers), await negotiate(server, { Origin: origin })];

    for (const answer of answers) {
      assert.equal(answer.headers.get("access-control-allow-origin"), allowed ? origin : null);
      if (allowed) assert.equal(answer.headers.get("access-control-allow-credentials"), "true");
    }
    if (allowed) {
      assert(asked.ok);
      assert.deepEqual(
        asked.headers.get("access-control-allow-headers").split(/, ?/).sort(),
        BROWSER_HEADERS,
      );
    } else {
      assert.equal(asked.status, 403);
      await server.logged("this origin is not allowed");
    }
    assert.equal((await tryUpgrade(t, server, { headers })).status, allowed ? 101 : 403);
  });
}

test("the official client's browser bundle in Chromium", async (t) => {
  const [home, elsewhere] = [await startSite(t), await startSite(t)];
  const server = await startServer(t, ["--allow-origin", home]);
  const page = await openPage(t);
  const connect = (user, options) =>
    connectFromPage(page, {
      url: `${server.url}/metadata?client_session_id=tab`,
      token: tokenFor(user),
      protocol: "json",
      ...options,
    });

  for (const [user, protocol] of PROTOCOLS.entries()) {
    await t.test(`calls, and is displaced, from an allowed origin in ${protocol}`, async (t) => {
      await loadOfficialClient(page, home);
      await connect(user, { protocol });
      const changes = await page.evaluate(() => globalThis.connection.invoke("GetChangesSince", 7));
      assert.deepEqual(Object.values(changes), [[], 7]);

      // A browser cannot set the header, so its parameter has to name the same instance.
      const sameTab = await login(t, server, user, { instance: "tab", hubs: ["spectator"] });
      await server.logged(`[user:${user}]`, "same client instance");

      await login(t, server, user);
      await sameTab.everyHubGets("DisconnectRequested");
      await page.waitForFunction(() => globalThis.toldToLeave);
    });
  }

  await t.test("cannot connect from another origin, even with a valid token", async (t) => {
    const owner = await login(t, server, 13);
    await loadOfficialClient(page, elsewhere);

    await assert.rejects(connect(13), /Failed to complete negotiation/);
    await assert.rejects(connect(13, { skipNegotiation: true }), /WebSocket failed to connect/);

    await server.logged("this origin is not allowed");
    await owner.assertSeated();
  });
});
