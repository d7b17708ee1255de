// LangChain.js against every provider API.
import assert from "node:assert/strict";
import { test } from "node:test";
import { langchain } from "./sdks/langchain.mjs";
import { configFor, startProviders } from "./sdks/providers.mjs";
import { declareCallers } from "./sdks/scenarios.mjs";
import { startBackstop } from "./support/index.mjs";

// Its OpenAI and Anthropic models keep no field that they do not know.
const dropped = {
  "OpenAI chat": ["gemini", "anthropic", "bedrock"],
  "OpenAI Responses": ["gemini"],
  Anthropic: ["gemini"],
  Google: ["anthropic", "bedrock"],
};
declareCallers("LangChain, ", langchain, (name) => ({ dropsSignatures: dropped[name] }));

test("LangChain's own repeats of an incurable request cost one call each", async (t) => {
  const providers = await startProviders();
  t.after(() => providers.stop());
  const proxy = await startBackstop(configFor(providers.url), { t });
  providers.play(() => ({ status: 503 }));
  const ask = langchain["OpenAI chat"](proxy.url);
  await assert.rejects(ask({ model: "chat-then-gemini", maxRetries: 1 }), /unavailable/);
  assert.equal(providers.seen.length, 4 + 1);
});
