// Headless Chromium for one test. CHROMIUM names the program if it is not on PATH.

import { once } from "node:events";
import { createServer } from "node:http";
import { createRequire } from "node:module";

import { chromium } from "playwright-core";

import { PATIENCE_MS } from "./inbox.js";
import { installed } from "./program.js";

/** A new page. `options` are those of Playwright's `newPage`. */
export async function openPage(t, options) {
  const browser = await chromium.launch({
    executablePath: process.env.CHROMIUM ?? installed("chromium", "chromium-browser", "google-chrome"),
    args: ["--disable-gpu", "--disable-quic"],
  });
  t.after(() => browser.close());
  const page = await browser.newPage(options);
  page.context().setDefaultTimeout(PATIENCE_MS);
  // The examples' pages load the official client from a CDN.
  const path = createRequire(import.meta.url).resolve("signalr-11/dist/browser/signalr.min.js");
  const headers = { "Access-Control-Allow-Origin": "*", "Content-Type": "text/javascript" };
  await page.context().route("https://cdn.jsdelivr.net/**", (route) => route.fulfill({ path, headers }));
  return page;
}

/** Serves an empty page, and gives its origin. */
export async function startSite(t) {
  const site = createServer((_, response) => response.end("<!doctype html>"));
  await once(site.listen(0, "127.0.0.1"), "listening");
  t.after(() => site.close().closeAllConnections());
  return `http://127.0.0.1:${site.address().port}`;
}

export async function loadOfficialClient(page, origin) {
  const { resolve } = createRequire(import.meta.url);
  await page.goto(origin);
  for (const bundle of [
    "@microsoft/signalr/dist/browser/signalr.js",
    "@microsoft/signalr-protocol-msgpack/dist/browser/signalr-protocol-msgpack.js",
  ]) {
    await page.addScriptTag({ path: resolve(bundle) });
  }
}

/**
 * Connects the official client that the page has loaded. The page then has the globals `connection`,
 * and `toldToLeave`, which becomes true on `DisconnectRequested`.
 */
export function connectFromPage(page, options) {
  return page.evaluate(async ({ url, token, protocol, transport = "WebSockets", skipNegotiation, stateful }) => {
    const { HttpTransportType, HubConnectionBuilder, JsonHubProtocol, protocols } = globalThis.signalR;
    const builder = new HubConnectionBuilder()
      .withUrl(url, { accessTokenFactory: () => token, transport: HttpTransportType[transport], skipNegotiation })
      .withHubProtocol(protocol === "json" ? new JsonHubProtocol() : new protocols.msgpack.MessagePackHubProtocol());
    globalThis.toldToLeave = false;
    globalThis.connection = (stateful ? builder.withStatefulReconnect() : builder).build();
    globalThis.connection.on("DisconnectRequested", () => void (globalThis.toldToLeave = true));
    await globalThis.connection.start();
  }, options);
}
