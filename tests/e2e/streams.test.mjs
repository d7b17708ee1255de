// Held and live streams, against the simulator.
import assert from "node:assert/strict";
import { describe, it } from "node:test";
import OpenAI from "openai";
import {
  asSchema,
  assertFailed,
  assertOutcome,
  assertTicket,
  brief,
  good,
  offSchema,
  question,
  ticket,
  ticketSchema,
  ticketTool,
  times,
  useChain,
} from "./support/chain.mjs";

const stream = true;
const story = "Once upon a time, in a café far away, a kettle learned to sing. It sang all night.";
const calling = (priority) => ({ name: "file_ticket", arguments: { ...ticket, priority } });
const argumentsOf = (result) => result.calls.map((made) => JSON.parse(made.function.arguments));

/** The stream began, and then the SDK threw: it did not end like a finished one. */
function assertBroken(result, kind) {
  assert.equal(result.status, 200);
  assert.ok(result.error instanceof OpenAI.APIError, `got ${result.error ?? result.text}`);
  assert.match(result.error.message, new RegExp(kind));
  assert.equal(result.finish, undefined);
}

for (const provider of ["gemini", "openai"]) {
  describe(`streams from ${provider}`, { concurrency: 3 }, () => {
    const useStart = useChain();
    const start = (t, steps, policy) => useStart(t, { order: [provider], [provider]: steps, policy });

    it("held: nothing of a failed attempt reaches the caller", async (t) => {
      const steps = [
        { ...good, fault: "cut" },
        { ...good, fault: "loop" },
        offSchema,
        { ...good, fault: "fenced" },
      ];
      const chain = await start(t, steps, { attempts: 4 });
      const result = await chain.classify({ stream, stream_options: { include_usage: true } });
      assertTicket(result, "repaired", ["unreachable", "loop", "schema_violation"]);
      assert.equal(result.text, good.text);
      assert.ok(result.chunks.at(-1).usage.completion_tokens > 0);
    });

    it("held: the SDK's own helper parses the result", async (t) => {
      const chain = await start(t, [offSchema, good]);
      const helper = chain.client.chat.completions.stream({
        model: "classify",
        ...question,
        ...asSchema(ticketSchema),
      });
      assert.deepEqual((await helper.finalChatCompletion()).choices[0].message.parsed, ticket);
    });

    it("held: a failure before anything was sent has its own status", async (t) => {
      const chain = await start(t, times(3, offSchema));
      assertFailed(await chain.classify({ stream }), 422, times(3, "schema_violation"));
    });

    it("held: keep-alives bridge a long wait, and cures stay open", async (t) => {
      const slow = [{ ...offSchema, delay: "400ms" }, good];
      const chain = await start(t, [...slow, ...slow], { keep_alive: "50ms" });
      const result = await chain.classify({ stream });
      assert.ifError(result.error);
      assert.equal(result.text, good.text);
      const body = { model: "classify", ...question, ...asSchema(ticketSchema), stream };
      const wire = await (await chain.proxy.post("/v1/chat/completions", body)).text();
      assert.match(wire, /^:.*\n[^]*\ndata: \[DONE\]\n\n$/);
    });

    it("held: after keep-alives a failure travels as an error event", async (t) => {
      const chain = await start(t, times(3, { ...offSchema, delay: "200ms" }), { keep_alive: "50ms" });
      const result = await chain.classify({ stream });
      assertBroken(result, "schema_violation");
      assert.equal(result.text, "");
    });

    it("held: plain text too, if the caller asks", async (t) => {
      const chain = await start(t, [{ fault: "cut", text: story }, { text: story }]);
      const result = await chain.ask({ stream }, { headers: { "x-backstop-hold": "always" } });
      assertOutcome(result, "retried", ["unreachable"]);
      assert.equal(result.text, story);
    });

    it("live: text arrives while the provider is still writing", async (t) => {
      const chain = await start(t, [{ fault: "stall", text: story }]);
      for await (const chunk of await chain.client.chat.completions.create({
        model: "classify",
        ...question,
        stream,
      })) {
        if (chunk.choices[0].delta.content) break;
      }
      assert.equal((await chain.assertSent(provider))[0].state, "closed");
    });

    it("live: usage comes only if the caller asked for it", async (t) => {
      const chain = await start(t, times(2, { text: story }));
      for (const include_usage of [false, true]) {
        const result = await chain.ask({ stream, stream_options: { include_usage } });
        assert.deepEqual([result.text, result.finish], [story, "stop"]);
        assert.equal(
          result.chunks.some((chunk) => chunk.choices.length === 0),
          include_usage,
        );
      }
    });

    it("live: every cure is open until the first content", async (t) => {
      // OpenAI's first event only names the role.
      const after = provider === "openai" ? 1 : 0;
      const steps = [{ fault: "stream_error", after }, { fault: "cut", after }, "empty", { text: story }];
      const chain = await start(t, steps, { attempts: 4 });
      const result = await chain.ask({ stream });
      assertOutcome(result, "retried", ["unavailable", "unreachable", "empty"]);
      assert.equal(result.text, story);
      assert.equal(result.chunks.filter((chunk) => chunk.choices[0]?.delta.role).length, 1);
    });

    const breaks = {
      cut: "unreachable",
      unfinished: "unreachable",
      stream_error: "unavailable",
      stall: "timeout",
      loop: "loop",
    };
    for (const [fault, kind] of Object.entries(breaks)) {
      it(`live: without resume, ${fault} after text makes the SDK throw`, async (t) => {
        const timeouts = fault === "stall" ? { idle: brief } : {};
        const chain = await start(t, [{ fault, text: story }], { resume: false, timeouts });
        const result = await chain.ask({ stream });
        assertBroken(result, kind);
        assert.ok(result.text.startsWith("Once upon") && result.text.length < 80_000);
        await chain.assertSent(provider);
      });
    }

    it("live: an attempt that starts again from the beginning resumes a cut stream", async (t) => {
      const chain = await start(t, [{ fault: "cut", text: story }, { text: story }]);
      const result = await chain.ask({ stream });
      assert.deepEqual([result.text, result.finish], [story, "stop"]);
      await chain.assertSent(provider, `${provider}+repair`);
    });

    it("live: with hold off, JSON that turns out invalid ends in an error", async (t) => {
      const chain = await start(t, [{ ...offSchema, pace: "20ms" }], { hold: "never" });
      assertBroken(await chain.classify({ stream }), "schema_violation");
    });

    it("watch: a loop in the reasoning is cut off", async (t) => {
      const reasoning = "Wait, let me think again. ".repeat(4000);
      const chain = await start(t, [{ ...good, reasoning, pace: "2ms" }, good]);
      assertTicket(await chain.classify(), "retried", ["loop"]);
      assert.equal((await chain.sent())[0].state, "closed");
    });

    it("tool calls: a bad one is held back, and repaired after the text has gone out", async (t) => {
      const chain = await start(t, [
        { text: "Filing both now.", calls: [calling("low"), calling("urgent")], pace: "20ms" },
        { text: "Sorry, once more.", calls: [calling("low"), calling("high")] },
      ]);
      const result = await chain.ask({ stream, tools: [ticketTool] });
      assert.ifError(result.error);
      assert.deepEqual([result.text, result.finish], ["Filing both now.", "tool_calls"]);
      assert.deepEqual(argumentsOf(result), [calling("low").arguments, ticket]);
      assert.notEqual(result.calls[0].id, result.calls[1].id);
      await chain.assertSent(provider, `${provider}+repair`);
    });

    it("tool calls: none goes out from a stream that breaks", async (t) => {
      const step = {
        fault: "cut",
        after: 99,
        text: "Filing.",
        calls: [calling("low"), calling("high")],
        pace: "5ms",
      };
      const chain = await start(t, times(3, step));
      const result = await chain.ask({ stream, tools: [ticketTool] });
      assertBroken(result, "unreachable");
      assert.deepEqual(result.calls, []);
    });

    it("first_token bounds the silence before output", async (t) => {
      const after = provider === "openai" ? 1 : 0;
      const chain = await start(t, [{ fault: "stall", after }, good], { timeouts: { first_token: brief } });
      assertTicket(await chain.classify(), "retried", ["timeout"]);
    });

    it("idle bounds the silence inside text, and only there", async (t) => {
      const steps = [
        { ...good, fault: "stall" },
        { ...good, delay: "2s" },
      ];
      const chain = await start(t, steps, { timeouts: { idle: brief } });
      assertTicket(await chain.classify(), "retried", ["timeout"]);
    });

    it("neither bounds a provider that does not stream", async (t) => {
      const policy = { watch: "never", timeouts: { first_token: "50ms", idle: "50ms" } };
      const chain = await start(t, [{ ...good, delay: "300ms" }], policy);
      assertTicket(await chain.classify(), "first_try");
      assert.equal((await chain.sent())[0].stream, false);
    });

    it("a limit that someone set ends even a stream that makes progress", async (t) => {
      const chain = await start(t, [{ text: story, chunk: 1, pace: "200ms" }], {
        timeouts: { attempt: brief },
      });
      assertBroken(await chain.ask({ stream }), "timeout");
    });

    it("watch: only structured calls are streamed, unless it is always", async (t) => {
      for (const [watch, expected] of [
        ["structured", [true, false]],
        ["always", [true, true]],
      ]) {
        const chain = await start(t, [good, { text: story }], { watch });
        assertTicket(await chain.classify(), "first_try");
        assert.equal((await chain.ask()).text, story);
        assert.deepEqual(
          (await chain.sent()).map((sent) => sent.stream),
          expected,
        );
      }
    });

    it("watch: the reply equals that of a call without streaming", async (t) => {
      const steps = [
        { text: story, reasoning: "The user wants a story about a kettle.", chunk: 5 },
        { text: "Filing both.", calls: [calling("low"), calling("high")], chunk: 5 },
        { calls: [calling("low")] },
        { fault: "refusal" },
      ];
      const replies = [];
      for (const watch of ["always", "never"]) {
        const chain = await start(t, steps, { watch });
        const seen = [];
        while (seen.length < steps.length) seen.push((await chain.ask({ tools: [ticketTool] })).reply);
        // Each chain has its own model, and Gemini gives a call neither an id nor a time.
        const steady = (key, value) => (["id", "created", "model"].includes(key) ? typeof value : value);
        replies.push(JSON.parse(JSON.stringify(seen, steady)));
      }
      assert.deepEqual(replies[0], replies[1]);
    });
  });
}

describe("watch, for a Gemini caller", () => {
  const start = useChain();

  it("gives the reply of a call without streaming, thought signatures included", async (t) => {
    const step = {
      reasoning: "Two tickets, so two calls.",
      text: story,
      calls: [calling("low"), calling("high")],
      chunk: 5,
    };
    const body = {
      contents: [{ parts: [{ text: "File them." }] }],
      tools: [{ functionDeclarations: [{ name: "file_ticket" }] }],
    };
    const chain = await start(t, { gemini: [step, step], policy: { watch: "always" } });
    const direct = await fetch(`${chain.simulator.url}/v1/models/${chain.models.gemini}:generateContent`, {
      method: "POST",
      body: JSON.stringify(body),
    });
    const watched = await chain.proxy.post("/v1/models/classify:generateContent", body);
    assert.deepEqual(await watched.json(), await direct.json());
    assert.deepEqual(
      (await chain.sent()).map((sent) => sent.stream),
      [false, true],
    );
  });
});
