// The tests' token issuer: an RSA key made for this run, and tokens shaped like osu!'s.

import { generateKeyPairSync, randomUUID, sign } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";

import { scratchDirectory } from "./program.js";

export const AUDIENCE = "5";

export const newKeyPair = () => generateKeyPairSync("rsa", { modulusLength: 2048 });

const issuer = newKeyPair();

export const PUBLIC_KEY_FILE = join(scratchDirectory(), "issuer.pem");
writeFileSync(PUBLIC_KEY_FILE, issuer.publicKey.export({ type: "spki", format: "pem" }));

/** A time for `exp` or `nbf`, with the fraction that osu!'s issuer writes. */
export const secondsFromNow = (seconds) => Date.now() / 1000 + seconds;

/** A signed token with a fresh `jti`. `claims` replace the defaults; `undefined` removes one. */
export function tokenFor(user, claims = {}, privateKey = issuer.privateKey) {
  const payload = {
    sub: String(user),
    aud: AUDIENCE,
    jti: randomUUID(),
    scopes: ["*"],
    nbf: secondsFromNow(0),
    exp: secondsFromNow(3600),
    ...claims,
  };
  const signed = [{ typ: "JWT", alg: "RS256" }, payload]
    .map((part) => Buffer.from(JSON.stringify(part)).toString("base64url"))
    .join(".");
  return `${signed}.${sign("sha256", Buffer.from(signed), privateKey).toString("base64url")}`;
}

/**
 * Runs `attempt` with tokens that soon expire. It calls `accepted` whenever the server has answered the latest.
 *
 * The server ends a token by the real clock, so a stalled machine can miss a whole life. Only then does a failure not
 * count, and the attempt is made again with tokens that live twice as long.
 */
export async function withBriefTokens(shortest, attempt) {
  for (let seconds = shortest; ; seconds *= 2) {
    let [latest, held, wasLate] = [undefined, undefined, false];
    // The server may take a token up a moment after it has answered.
    const isLate = () => (wasLate ||= secondsFromNow(1) > held);
    const brief = (user) => {
      latest = secondsFromNow(seconds);
      held ??= latest;
      return tokenFor(user, { exp: latest });
    };
    const accepted = () => {
      if (!isLate()) held = latest;
    };
    try {
      return await attempt({ brief, accepted, seconds });
    } catch (error) {
      if (!isLate() || seconds >= 8 * shortest) throw error;
    }
  }
}
