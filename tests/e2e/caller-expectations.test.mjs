// What a caller relies on when it talks to the provider directly, and must keep behind Backstop.
import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import {
  asSchema,
  assertFailed,
  assertOutcome,
  assertTicket,
  good,
  offSchema,
  startDirect,
  ticketSchema,
} from "./support/chain.mjs";
import {
  beginStream,
  chatChunk,
  chatCompletion,
  geminiReply,
  sendJson,
  sendStream,
  sse,
} from "./support/index.mjs";

const classify = asSchema(ticketSchema);
const claudeReply = (text, stop_reason) => ({ content: [{ type: "text", text }], stop_reason });

describe("a provider's own error", { concurrency: 3 }, () => {
  const innererror = { code: "ResponsibleAIPolicyViolation", content_filter_result: { hate: true } };
  for (const [kind, error] of [
    ["refusal", { message: "Filtered.", code: "content_filter", innererror }],
    ["context_length", { message: "Too long.", code: "context_length_exceeded" }],
    ["bad_request", { message: "No.", code: "invalid_value", param: "top_p", hint: [1] }],
  ]) {
    it(`keeps its code and its other fields: ${kind}`, async (t) => {
      const { ask } = await startDirect(t, "openai", {}, (_, response) => sendJson(response, { error }, 400));
      const result = await ask();
      assertFailed(result, 400, [kind]);
      assert.match(result.error.message, new RegExp(kind));
      for (const key of Object.keys(error).slice(1)) assert.deepEqual(result.error.error[key], error[key]);
    });
  }

  it("that holds the bad output shows it in the repair turn", async (t) => {
    const error = { message: "Failed.", code: "json_validate_failed", failed_generation: "{category: bug" };
    const { ask, mock } = await startDirect(t, "openai", {}, ({ index }, response) =>
      index === 0 ? sendJson(response, { error }, 400) : sendJson(response, chatCompletion(good.text)),
    );
    assertTicket(await ask(classify), "repaired", ["invalid_json"]);
    assert.equal(mock.requests[1].body.messages.at(-2).content, error.failed_generation);
  });
});

describe("a paused structured answer", { concurrency: 3 }, () => {
  const half = good.text.slice(0, 20);
  for (const [provider, reply] of [
    ["gemini", geminiReply(half, "CONTINUATION")],
    ["anthropic", claudeReply(half, "pause_turn")],
  ]) {
    it(`from ${provider} is no success if nobody can resume it`, async (t) => {
      const { ask } = await startDirect(t, provider, {}, (_, response) => sendJson(response, reply));
      assertFailed(await ask({ ...classify, max_tokens: 99 }), 422, ["truncated"]);
    });
  }

  it("is validated once it is resumed after a built-in tool", async (t) => {
    const { proxy } = await startDirect(t, "anthropic", {}, ({ index }, response) =>
      sendJson(response, claudeReply((index === 0 ? offSchema : good).text, "end_turn")),
    );
    const search = { type: "server_tool_use", id: "srvtoolu_1", name: "web_search", input: {} };
    const reply = await fetch(`${proxy.url}/v1/messages`, {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify({
        model: "p/m",
        max_tokens: 99,
        output_config: { format: { type: "json_schema", schema: ticketSchema } },
        messages: [
          { role: "user", content: "Classify." },
          { role: "assistant", content: [search] },
        ],
      }),
    });
    assert.equal((await reply.json()).content[0].text, good.text);
  });
});

describe("a stream and the deadline of its SDK", { concurrency: 3 }, () => {
  const headers = { "x-stainless-timeout": "3" };

  it("ends a hang even where the config sets a longer total", async (t) => {
    const { ask } = await startDirect(t, "openai", { timeouts: { total: "10m" } }, () => {});
    const result = await ask({ stream: true }, { headers });
    assert.match(result.error.message, /timeout/);
  });

  // The deadline is the only way to shorten the built-in total without choosing one.
  it("spares a held stream that is making progress, and sends its head in time", async (t) => {
    const { proxy } = await startDirect(t, "openai", {}, async (_, response) => {
      await beginStream(response, [chatChunk({ role: "assistant", content: good.text.slice(0, 9) })]);
      await headCame;
      await sleep(200);
      response.end(sse(chatChunk({ content: good.text.slice(9) }, "stop")) + sse("[DONE]"));
    });
    const headCame = fetch(`${proxy.url}/v1/chat/completions`, {
      method: "POST",
      headers: { ...headers, "content-type": "application/json" },
      body: JSON.stringify({ model: "p/m", stream: true, messages: [{ role: "user" }], ...classify }),
      signal: AbortSignal.timeout(14_000), // before the first keep-alive is otherwise due
    });
    const events = await (await headCame).text();
    assert.match(events, /"finish_reason":"stop".*\[DONE\]/s);
    assert.doesNotMatch(events, /"error"/);
  });

  it("spares a live stream that is making progress", async (t) => {
    const { ask } = await startDirect(t, "openai", {}, async (_, response) => {
      await beginStream(response, [chatChunk({ role: "assistant", content: "Slow " })]);
      await sleep(3200);
      response.end(sse(chatChunk({ content: "but sure." }, "stop")) + sse("[DONE]"));
    });
    const result = await ask({ stream: true }, { headers });
    assertOutcome(result, "first_try");
    assert.equal(result.text, "Slow but sure.");
  });
});

describe("a provider that refuses the stream that Backstop asked for", { concurrency: 3 }, () => {
  for (const [status, error] of [
    [400, { message: "Invalid value.", param: "stream" }],
    [400, { message: "Streaming is disabled for this model." }],
    [501, { message: "Streaming is not implemented." }],
  ]) {
    it(`is called without one from then on: ${error.message}`, async (t) => {
      const { ask, mock } = await startDirect(t, "openai", { attempts: 1 }, ({ body }, response) =>
        body.stream ? sendJson(response, { error }, status) : sendJson(response, chatCompletion(good.text)),
      );
      assert.equal((await ask(classify)).text, good.text);
      assertTicket(await ask(classify), "first_try");
      assert.equal(mock.requests.length, 3);
    });
  }

  it("keeps its default limit, though an earlier request had no room for it", async (t) => {
    const full = { message: "This model's maximum context length is 20000 tokens; you asked for 65536." };
    const { ask, mock } = await startDirect(t, "openai", {}, ({ index }, response) =>
      index < 2
        ? sendJson(response, { error: [full, { message: "Streaming is disabled." }][index] }, 400)
        : sendJson(response, chatCompletion(good.text)),
    );
    await ask(classify);
    await ask(classify);
    const limits = mock.requests.map(({ body }) => body.max_tokens ?? body.max_completion_tokens);
    assert.equal(limits.length, 4);
    assert.ok(!(limits[1] > 20000) && !(limits[2] > 20000), String(limits));
    assert.deepEqual([limits[0], limits[3]], [65536, 65536]);
  });
});

describe("an odd reply", { concurrency: 3 }, () => {
  it("that calls a tool where only JSON was asked for is no success", async (t) => {
    const reply = chatCompletion(null, "tool_calls");
    reply.choices[0].message.tool_calls = [{ id: "1", function: { name: "f", arguments: "{}" } }];
    const { ask } = await startDirect(t, "openai", { attempts: 1 }, (_, response) =>
      sendJson(response, reply),
    );
    assertFailed(await ask(classify), 422, ["malformed_call"]);
  });

  it("that numbers every choice 0 keeps them apart", async (t) => {
    const reply = chatCompletion(good.text);
    reply.choices.push(reply.choices[0]);
    const { ask } = await startDirect(t, "openai", {}, (_, response) => sendJson(response, reply));
    const result = await ask({ ...classify, n: 2 });
    assertOutcome(result, "first_try");
    assert.deepEqual(result.reply, reply);
  });

  it("that breaks between two choices is a cut", async (t) => {
    const { ask } = await startDirect(t, "openai", { attempts: 1 }, async (_, response) => {
      await beginStream(response, [chatChunk({ content: good.text }, "stop")]);
      response.socket.end();
    });
    assertFailed(await ask({ ...classify, n: 2 }), 502, ["unreachable"]);
  });

  it("that splits a surrogate pair over two events is translated whole", async (t) => {
    const text = "Hi 😀😀!";
    const events = text.split("").map((unit) => geminiReply(unit, unit === "!" ? "STOP" : null));
    const { ask } = await startDirect(t, "gemini", {}, (_, response) => sendStream(response, events));
    assert.equal((await ask({ stream: true })).text, text);
  });
});
