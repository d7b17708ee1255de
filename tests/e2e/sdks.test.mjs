// Every JavaScript SDK against every provider API.
import { describe, test } from "node:test";
import { callers } from "./sdks/callers.mjs";
import { checkKeepAlives, declareScenarios } from "./sdks/scenarios.mjs";

for (const [name, connect] of Object.entries(callers)) {
  // The Vercel AI SDK sends only references to what OpenAI itself has stored, which no other provider can follow.
  const unstored = { providerOptions: { openai: { store: false } } };
  const vercel = {
    loopSettings: (route) => (name === "ai, OpenAI Responses" && route.includes("responses") ? unstored : {}),

    // It keeps no field that it does not know, so Gemini gets the placeholder and Claude no thinking.
    dropsSignatures: /Google|Vertex/.test(name)
      ? []
      : ["gemini", ...(name.endsWith("chat") ? ["anthropic", "bedrock"] : [])],
  };
  describe(name, () => declareScenarios(connect, name.startsWith("ai,") ? vercel : {}));
}

test("every SDK accepts keep-alives, and a failure after them", (t) =>
  checkKeepAlives(t, Object.values(callers)));
