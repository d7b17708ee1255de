// Loops, and output that only looks like one, through the whole proxy.
import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { asSchema, assertOutcome, failuresOf, startDirect, times, useChain } from "./support/chain.mjs";
import {
  chatChunk,
  chatCompletion,
  needsSharedData,
  sendJson,
  sendStream,
  sharedLines,
} from "./support/index.mjs";

const listOf = (items, bounds) => ({
  type: "object",
  properties: { list: { type: "array", items, ...bounds } },
  required: ["list"],
});
const rows = Array.from({ length: 2000 }, (_, id) => ({ id, status: "not found" }));

describe("repetition", { concurrency: 3 }, () => {
  const start = useChain();

  const goodLists = {
    "a year of zeros": [times(365, 0), listOf({ type: "number" })],
    "a year of hourly zeros that the schema asks for": [
      times(8760, 0),
      listOf({ type: "number" }, { minItems: 8760 }),
    ],
  };
  for (const [name, [list, schema]] of Object.entries(goodLists)) {
    it(`${name} is delivered`, async (t) => {
      const text = JSON.stringify({ list });
      const result = await (await start(t, { gemini: [{ text, chunk: 200 }] })).ask(asSchema(schema));
      assertOutcome(result, "first_try");
      assert.equal(result.text, text);
    });
  }

  it("thousands of similar rows that outgrow the limit are truncated, and get more room", async (t) => {
    const text = JSON.stringify({ list: rows }, null, 2);
    const chain = await start(t, { gemini: times(2, { text, chunk: 500 }) });
    const result = await chain.ask(asSchema(listOf({ type: "object" })));
    assertOutcome(result, "retried", ["truncated"]);
    assert.equal(result.text, text);
  });

  it("one row again and again is cut off", async (t) => {
    const text = JSON.stringify({ list: times(2000, rows[0]) });
    const chain = await start(t, { gemini: [{ text, chunk: 50, pace: "2ms" }, { text: '{"list":[]}' }] });
    assertOutcome(await chain.ask(asSchema(listOf({ type: "object" }))), "retried", ["loop"]);
    assert.equal((await chain.sent())[0].state, "closed");
  });

  it("a loop in a call's arguments is cut off before any of it reaches the caller", async (t) => {
    const calls = [{ name: "note", arguments: { text: "Remember this." } }];
    const chain = await start(t, { order: ["openai"], openai: [{ fault: "loop", calls }, { calls }] });
    const result = await chain.ask({
      stream: true,
      tools: [{ type: "function", function: { name: "note" } }],
    });
    assertOutcome(result, "retried", ["loop"]);
    assert.deepEqual(JSON.parse(result.calls[0].function.arguments), calls[0].arguments);
    assert.equal((await chain.sent())[0].state, "closed");
  });

  for (const watch of ["always", "never"]) {
    it(`in real texts that end at the limit is told apart (watch: ${watch})`, needsSharedData, async (t) => {
      const texts = sharedLines("loops.jsonl").filter((entry) => entry.shape !== "recovers");
      const direct = await startDirect(t, "openai", { watch, attempts: 1 }, ({ body }, response) => {
        const { text } = texts[body.seed];
        if (!body.stream) return sendJson(response, chatCompletion(text, "length"));
        const chunks = text.match(/.{1,300}/gsu).map((content) => chatChunk({ content }));
        return sendStream(response, [...chunks, chatChunk({}, "length"), "[DONE]"]);
      });
      let caught = 0;
      for (const [seed, { id, label, text }] of texts.entries()) {
        const result = await direct.ask({ seed, max_tokens: 4000 });
        if (label === "ok") assert.equal(result.text, text, id);
        else if (failuresOf(result).includes("loop")) caught++;
      }
      assert.ok(caught >= 0.9 * texts.filter((entry) => entry.label === "loop").length, `caught ${caught}`);
    });
  }
});
