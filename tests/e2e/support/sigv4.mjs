// What tests of signing in to Bedrock share.
import assert from "node:assert/strict";
import { createHash, createHmac } from "node:crypto";
import { SignatureV4 } from "@smithy/signature-v4";

export const converseReply = {
  output: { message: { role: "assistant", content: [{ text: "Hi" }] } },
  stopReason: "end_turn",
};

class Sha256 {
  constructor(secret) {
    this.hash = secret ? createHmac("sha256", secret) : createHash("sha256");
  }
  update(bytes) {
    this.hash.update(bytes);
  }
  async digest() {
    return this.hash.digest();
  }
}

/** That a mock's request has the signature that AWS's own signer makes, in eu-west-1. */
export async function assertSigned({ method, url, headers, text }, credentials) {
  const signingDate = new Date(headers["x-amz-date"].replace(/(....)(..)(..T..)(..)/, "$1-$2-$3:$4:"));
  assert.ok(Math.abs(signingDate - Date.now()) < 300_000);
  const covered = Object.entries(headers).filter(([header]) => /^(host|content-type|x-amz-.*)$/.test(header));
  const signer = new SignatureV4({
    service: "bedrock",
    region: "eu-west-1",
    credentials,
    sha256: Sha256,
    applyChecksum: false,
  });
  const signed = await signer.sign(
    { method, path: url, headers: Object.fromEntries(covered), body: text },
    { signingDate },
  );
  assert.equal(headers.authorization, signed.headers.authorization);
  assert.equal(headers["x-amz-security-token"], credentials.sessionToken);
}
