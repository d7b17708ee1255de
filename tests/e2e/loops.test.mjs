// Loops, and output that only looks like one, through the whole proxy.
import assert from "node:assert/strict";
import { describe, it } from "node:test";
import {
  asSchema,
  assertFailed,
  assertOutcome,
  failuresOf,
  startDirect,
  times,
  useChain,
} from "./support/chain.mjs";
import {
  beginStream,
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

  it("thousands of similar rows run on past the usual limit, and are paid for once", async (t) => {
    const text = JSON.stringify({ list: rows }, null, 2);
    const chain = await start(t, { gemini: [{ text, chunk: 500 }] });
    const result = await chain.ask(asSchema(listOf({ type: "object" })));
    assertOutcome(result, "first_try");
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

  const files = {
    "base64 of silence": Buffer.alloc(3000).toString("base64"),
    "a log of equal lines": "INFO heartbeat from the worker\n".repeat(200),
    "a zero matrix": `${times(80, 0).join(", ")}\n`.repeat(80),
  };
  for (const [name, content] of Object.entries(files)) {
    it(`${name} in a call's arguments is delivered by the last attempt`, async (t) => {
      const calls = [{ name: "write", arguments: { content } }];
      const steps = times(2, { calls, chunk: 200 });
      const chain = await start(t, { order: ["openai"], openai: steps, policy: { attempts: 2 } });
      const result = await chain.ask({
        stream: true,
        tools: [{ type: "function", function: { name: "write" } }],
      });
      assertOutcome(result, "retried", ["loop"]);
      assert.equal(JSON.parse(result.calls[0].function.arguments).content, content);
    });
  }

  it("as many equal verdicts as the schema asks for are never cut", async (t) => {
    const text = JSON.stringify({
      list: times(200, { valid: true, reason: "Nothing is wrong with this item." }),
    });
    const chain = await start(t, { gemini: [{ text, chunk: 200 }] });
    const result = await chain.ask(asSchema(listOf({ type: "object" }, { minItems: 200 })));
    assertOutcome(result, "first_try");
    assert.equal(result.text, text);
  });

  it("endless white space in JSON is cut off even on the last attempt", async (t) => {
    const direct = await startDirect(t, "openai", { attempts: 1, watch: "always" }, (_, response) =>
      beginStream(response, [
        chatChunk({ content: '{"list":' }),
        ...times(40, chatChunk({ content: " ".repeat(50) })),
      ]),
    );
    assertFailed(await direct.ask(asSchema(listOf({ type: "number" }))), 422, ["loop"]);
  });

  it("lines that only count, after a real start, are a loop only at a limit that is not the caller's", async (t) => {
    const opening =
      "Here is a function that clears the buffer before it is handed to the driver, so that nothing of the " +
      "previous frame can leak into the next one. Call it once for each channel.\n";
    const text =
      opening +
      rows
        .slice(0, 200)
        .map(({ id }) => `    buffer[i + ${id}] = 0;\n`)
        .join("");
    const direct = await startDirect(t, "openai", { attempts: 2 }, (_, response) =>
      sendJson(response, chatCompletion(text, "length")),
    );
    const result = await direct.ask({});
    assert.deepEqual([result.text, result.finish, failuresOf(result)[0]], [text, "length", "loop"]);
    const limited = await direct.ask({ max_tokens: 2000 });
    assert.deepEqual([limited.text, limited.finish, failuresOf(limited)], [text, "length", []]);
  });

  it("live text may repeat itself for 64,000 characters", async (t) => {
    const content = "I will not talk in class.\n".repeat(40);
    const direct = await startDirect(t, "openai", {}, ({ body }, response) =>
      sendStream(response, [...times(body.seed, chatChunk({ content })), chatChunk({}, "stop"), "[DONE]"]),
    );
    assert.equal((await direct.ask({ stream: true, seed: 60 })).text, content.repeat(60));
    assert.match((await direct.ask({ stream: true, seed: 70 })).error.message, /loop/);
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
        const result = await direct.ask({ seed });
        if (label === "ok") assert.equal(result.text, text, id);
        else if (failuresOf(result).includes("loop")) caught++;
      }
      assert.ok(caught >= 0.9 * texts.filter((entry) => entry.label === "loop").length, `caught ${caught}`);
    });
  }
});
