// Real providers' recorded replies, through the real binary.
import assert from "node:assert/strict";
import { after, before, describe, it } from "node:test";
import { configFor } from "./sdks/providers.mjs";
import { eventsOf, readReply } from "./sdks/read-reply.mjs";
import { needsSharedData, sharedLines, startBackstop, startMock } from "./support/index.mjs";

const files = {
  chat: "openai-chat",
  responses: "openai-responses",
  gemini: "gemini",
  anthropic: "anthropic",
  bedrock: "bedrock",
};
const hi = { role: "user", content: "Hi" };
const callers = {
  chat: { path: () => "/v1/chat/completions", plain: { messages: [hi] } },
  responses: { path: () => "/v1/responses", plain: { input: [hi] } },
  anthropic: { path: () => "/v1/messages", plain: { messages: [hi], max_tokens: 100 } },
  gemini: {
    path: (model, stream) =>
      `/v1beta/models/${model}:${stream ? "streamGenerateContent?alt=sse" : "generateContent"}`,
    plain: { contents: [{ role: "user", parts: [{ text: "Hi" }] }] },
  },
};

const bytesOf = ({ body, body_form }) => Buffer.from(body, body_form === "base64" ? "base64" : "utf8");
const isStream = (exchange) => exchange.content_type.includes("stream");
const faultTags = ["truncated", "refusal-or-block", "malformed-call", "http-error", "stream-error"];
const isMarkedFaulty = ({ tags, source }) =>
  tags.some((tag) => faultTags.includes(tag)) || source.includes("-failure-");
const isDeliverable = ({ tags }) =>
  tags.some((tag) => ["truncated", "refusal-or-block"].includes(tag)) &&
  !tags.some((tag) => ["tool-call", "http-error", "stream-error"].includes(tag));
const saidIn = (api, exchange) => readReply(api, bytesOf(exchange), isStream(exchange));
// Anthropic's API has no block for a picture that the model made, so its callers get Markdown.
const withoutPictures = (reply) => ({ ...reply, text: reply.text.replace(/!\[\]\(data:[^)]*\)/g, "") });

function assertUnchanged(bytes, exchange) {
  const read = isStream(exchange) ? eventsOf : JSON.parse;
  assert.deepEqual(read(bytes.toString()), read(exchange.body));
}

for (const [api, file] of Object.entries(files)) {
  describe(`recorded ${file}`, needsSharedData, () => {
    const exchanges = sharedLines(`recorded/${file}.jsonl`);
    const isHealthy = (exchange) => !isMarkedFaulty(exchange) && !saidIn(api, exchange).empty;
    let playing, provider, proxy;
    before(async () => {
      provider = await startMock((request, response) => {
        response.writeHead(playing.status, { "content-type": playing.content_type }).end(bytesOf(playing));
      });
      proxy = await startBackstop({
        providers: configFor(provider.url).providers,
        defaults: { attempts: 1, queue: "off", resume: false },
      });
    });
    after(() => Promise.all([proxy?.stop(), provider?.stop()]));

    async function replay(exchange, caller, request, stream) {
      playing = exchange;
      // A model of its own, so that nothing learned from one exchange bears on the next.
      const model = `${api}/${exchange.id}`;
      const body = caller === "gemini" ? request : { ...request, model, stream };
      const reply = await proxy.post(callers[caller].path(model, stream), body);
      const bytes = Buffer.from(await reply.arrayBuffer());
      const [kind, outcome] = ["failures", "outcome"].map((name) => reply.headers.get(`x-backstop-${name}`));
      return { status: reply.status, bytes, kind, outcome };
    }

    /** Runs `check` on each, and reports all that fail. */
    async function forEach(t, chosen, check) {
      assert.ok(chosen.length > 0);
      t.diagnostic(`${chosen.length} of ${exchanges.length} exchanges`);
      const failures = [];
      for (const exchange of chosen) {
        await check(exchange).catch((error) =>
          failures.push(`${exchange.id}: ${error.message.slice(0, 600)}`),
        );
      }
      assert.equal(failures.join("\n"), "");
    }

    if (api in callers) {
      const replayInOwnDialect = (exchange) =>
        replay(exchange, api, exchange.request ?? callers[api].plain, isStream(exchange));

      it("delivers a refusal, or text that was cut off, as it came", (t) =>
        forEach(t, exchanges.filter(isDeliverable), async (exchange) => {
          const { status, bytes } = await replayInOwnDialect(exchange);
          assert.equal(status, 200, bytes.toString());
          assertUnchanged(bytes, exchange);
        }));

      it("loses nothing within its dialect", (t) =>
        forEach(t, exchanges.filter(isHealthy), async (exchange) => {
          const { status, bytes, kind, outcome } = await replayInOwnDialect(exchange);
          assert.equal(status, 200, bytes.toString());
          if (outcome === "healed") t.diagnostic(`${exchange.id} was healed`);
          else if (/"finish_reason": ?""/.test(exchange.body) && !isStream(exchange))
            assert.equal(JSON.parse(bytes).choices[0].finish_reason, "stop");
          else if (exchange.source.includes("duplicate-message-start"))
            assert.equal(bytes.toString().match(/event: message_start/g).length, 1);
          else assertUnchanged(bytes, exchange);
          assert.ok(!kind, kind);
        }));
    }

    // The reader here does not put together arguments that come as paths; the unit tests do. And the work of a
    // built-in tool stays in its dialect.
    function isComparable(exchange) {
      if (!isHealthy(exchange) || exchange.body.includes("partialArgs")) return false;
      const { text, calls } = saidIn(api, exchange);
      return text !== "" || calls.length > 0;
    }

    it("says the same in every other dialect, streamed or not", (t) =>
      forEach(t, exchanges.filter(isComparable), async (exchange) => {
        const expected = saidIn(api, exchange);
        for (const caller of Object.keys(callers).filter((other) => other !== api)) {
          for (const stream of [false, true]) {
            const request = {
              ...callers[caller].plain,
              ...(caller === "chat" && stream && { stream_options: { include_usage: true } }),
            };
            const { status, bytes } = await replay(exchange, caller, request, stream);
            assert.equal(status, 200, bytes.toString());
            assert.deepEqual(withoutPictures(readReply(caller, bytes, stream)), expected);
          }
        }
      }));

    it("takes no recorded failure for a success", (t) =>
      forEach(
        t,
        exchanges.filter((exchange) => !isHealthy(exchange)),
        async (exchange) => {
          const { kind } = await replay(exchange, "chat", callers.chat.plain, false);
          if (exchange.tags.includes("stream-error"))
            assert.match(kind, /^(unavailable|malformed_call|quota|rate_limited)$/);
          else if (exchange.tags.includes("truncated")) assert.match(kind, /^(truncated|loop)$/);
          else if (exchange.tags.includes("refusal-or-block")) assert.match(kind, /^(refusal|filtered)$/);
          else if (isMarkedFaulty(exchange)) assert.ok(kind);
          else assert.equal(kind, "empty");
        },
      ));
  });
}
