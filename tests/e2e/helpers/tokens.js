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
