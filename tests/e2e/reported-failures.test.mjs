// Hangs, loops, empty replies and broken streams that users of other gateways have reported.
import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { asSchema, assertOutcome, brief, call, clientOf, noncePattern, question } from "./support/chain.mjs";
import {
  chatChunk,
  chatCompletion,
  geminiReply,
  needsSharedData,
  sendJson,
  sendStream,
  sharedLines,
  startBackstop,
  startMock,
  waitFor,
} from "./support/index.mjs";

const reports = new Map(sharedLines("reports.jsonl").map((report) => [report.id, report]));
const providerOf = {
  gemini: { type: "gemini" },
  anthropic: { type: "anthropic" },
  "openai-chat": { type: "openai", api: "chat" },
  "openai-responses": { type: "openai", api: "responses" },
};
// It satisfies the schema of every report here.
const rescue = JSON.stringify({ name: "stool", tags: ["sea"], summary: "Rescued." });

function answerWell({ url, body }, response) {
  if (url.includes(":")) return sendJson(response, geminiReply(rescue));
  if (!body.stream) return sendJson(response, chatCompletion(rescue));
  return sendStream(response, [chatChunk({ role: "assistant", content: rescue }, "stop"), "[DONE]"]);
}

/** The report's provider, which misbehaves on the first `count` calls, and then a sound fallback. */
async function stage(t, id, { count = 1, misbehave, policy, fallback = true } = {}) {
  const { dialect, input } = reports.get(id);
  misbehave ??= (response) =>
    response
      .writeHead(input.reply.status, { "content-type": input.reply.content_type })
      .end(input.reply.body);
  const first = await startMock(
    (request, response) => (request.index < count ? misbehave(response) : answerWell(request, response)),
    { t },
  );
  const second = await startMock(answerWell, { t });
  const providers = {
    first: { ...providerOf[dialect], base_url: first.url, api_key: "test-key" },
    second: { type: "openai", base_url: second.url },
  };
  const chain = fallback ? ["first/m", "second/m"] : ["first/m"];
  const proxy = await startBackstop(
    { threads: 1, providers, routes: { m: { chain, backoff: "5ms", ...policy } } },
    { t },
  );
  const format = input.schema && asSchema(input.schema);
  const ask = (more) =>
    call(clientOf(proxy), { model: "m", ...question, ...format, ...input.request, ...more });
  return { first, proxy, input, ask };
}

function assertRescued(result, outcome, failures) {
  assertOutcome(result, outcome, failures);
  assert.equal(result.text, rescue);
}

describe("reported failures", { ...needsSharedData, concurrency: 3 }, () => {
  // The kind that each is taken for, and whether its retry has a nonce.
  const retried = {
    "bare-error-inside-sse": ["unavailable", false],
    "null-choices": ["unavailable", false],
    "loop-in-number": ["loop", true],
    "loop-of-array-items": ["loop", true],
    "malformed-function-call": ["malformed_call", true],
    "stop-with-no-parts": ["empty", true],
  };
  for (const [id, [kind, nonce]] of Object.entries(retried)) {
    it(`${id}: is retried, and then falls back`, async (t) => {
      const { first, ask } = await stage(t, id, { count: 3, policy: { attempts: 2 } });
      assertRescued(await ask(), "fallback", [kind, kind]);
      assertRescued(await ask(), "retried", [kind]);
      assert.equal(noncePattern.test(first.requests[1].text), nonce);
      assert.match(first.requests[1].text, /tokens":(16384|65536)/i);
    });
  }

  it("bare-error-inside-sse: makes a live stream throw", async (t) => {
    const result = await (
      await stage(t, "bare-error-inside-sse", { count: 3, fallback: false })
    ).ask({ stream: true });
    assert.match(result.error.message, /unavailable.*Busy, try later/);
  });

  it("error-after-preamble: goes to the fallback", async (t) => {
    assertRescued(await (await stage(t, "error-after-preamble")).ask({ stream: true }), "fallback", [
      "quota",
    ]);
  });

  it("repetitive-code-flagged: is delivered unchanged", async (t) => {
    const { input, ask } = await stage(t, "repetitive-code-flagged");
    const result = await ask();
    assertOutcome(result, "first_try");
    assert.equal(result.text, JSON.parse(input.reply.body).candidates[0].content.parts[0].text);
  });

  it("retry-delay-in-body: is waited for", async (t) => {
    const { ask } = await stage(t, "retry-delay-in-body", { fallback: false });
    const began = performance.now();
    assertRescued(await ask(), "retried", ["rate_limited"]);
    assert.ok(performance.now() - began >= 2000);
  });

  it("thinking-used-whole-budget: is truncation, with one choice if it is passed on", async (t) => {
    const { ask } = await stage(t, "thinking-used-whole-budget", { count: 2 });
    assert.equal((await ask({ max_tokens: 63 })).finish, "length");
    assertRescued(await ask(), "retried", ["truncated"]);
  });

  it("length-reason-lost: is MAX_TOKENS for a Gemini caller", async (t) => {
    const { proxy } = await stage(t, "length-reason-lost");
    const body = { contents: [{ parts: [{ text: "Go on." }] }], generationConfig: { maxOutputTokens: 16 } };
    const reply = await (await proxy.post("/v1beta/models/m:generateContent", body)).json();
    assert.equal(reply.candidates[0].finishReason, "MAX_TOKENS");
  });

  for (const [id, limit] of [
    ["silent-before-headers", "first_token"],
    ["unary-call-stalls", "attempt"],
  ]) {
    it(`${id}: is ended by ${limit}, and retried`, async (t) => {
      const { first, ask } = await stage(t, id, {
        misbehave: () => {},
        policy: { timeouts: { [limit]: brief } },
      });
      assertRescued(await ask(), "retried", ["timeout"]);
      await waitFor(() => first.requests[0].closed);
    });
  }

  it("stale-keep-alive: costs no attempt", async (t) => {
    const { first, ask } = await stage(t, "stale-keep-alive", { count: 0, policy: { attempts: 1 } });
    await Promise.all([ask(), ask(), ask()]);
    first.server.closeIdleConnections();
    assertRescued(await ask(), "first_try");

    // The worse case: the connection turns out to be dead only when it is used.
    const { connections } = first;
    first.handler = (request, response) =>
      request.connection < connections ? response.destroy() : answerWell(request, response);
    assertRescued(await ask(), "first_try");
  });

  const streamedCalls = {
    "no-argument-call": ["{}"],
    "parallel-calls-share-index": ['{"sku":"A1"}', '{"sku":"B2"}'],
    "tool-call-ends-with-stop": ['{"sku":"A1"}'],
  };
  for (const [id, expected] of Object.entries(streamedCalls)) {
    it(`${id}: gives whole, separate calls`, async (t) => {
      const tools = ["stock", "ring_bell"].map((name) => ({
        type: "function",
        function: { name, parameters: { type: "object" } },
      }));
      const result = await (await stage(t, id)).ask({ stream: true, tools });
      assertOutcome(result, "first_try");
      assert.deepEqual(
        result.calls.map((made) => made.function.arguments),
        expected,
      );
      assert.equal(new Set(result.calls.map((made) => made.id)).size, expected.length);
      assert.equal(result.finish, "tool_calls");
    });
  }
});
