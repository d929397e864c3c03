// Headless Chromium for one test. CHROMIUM names the program if it is not on PATH.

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
  page.setDefaultTimeout(PATIENCE_MS);
  return page;
}
