// What the caller and the operator see: errors, headers, the log line, bad input and hang-ups.
import assert from "node:assert/strict";
import { describe, it } from "node:test";
import {
  assertFailed,
  assertTicket,
  complaint,
  good,
  offSchema,
  question,
  ticket,
  times,
  useChain,
} from "./support/chain.mjs";
import { waitFor } from "./support/index.mjs";

describe("a failure", { concurrency: 3 }, () => {
  const start = useChain();

  // The fault of each target, the status, and the kind that the message names.
  const endings = [
    ["unavailable", "cut", 502, "unreachable"],
    ["auth", "auth", 502, "auth"],
    ["quota", "quota", 502, "quota"],
    ["empty", "invalid_json", 422, "invalid_json"],
    ["loop", "loop", 422, "loop"],
    ["filtered", "filtered", 422, "filtered"],
    ["not_found", "not_found", 404, "not_found"],
    ["context_length", "context_length", 400, "context_length"],
    ["bad_request", "bad_request", 400, "bad_request"],
    // The last attempt that reached a model decides.
    ["schema_violation", "unavailable", 422, "schema_violation"],
    ["loop", "rate_limited", 422, "loop"],
  ];
  for (const [first, second, status, kind] of endings) {
    it(`of ${first} and then ${second} is a ${status}, which the SDK does not retry`, async (t) => {
      const steps = (fault) => times(3, { ...good, fault, retry_after: "1h" });
      const policy = { attempts: 1, queue: "off" };
      const chain = await start(t, { gemini: steps(first), openai: steps(second), policy });
      const result = await chain.classify();
      assertFailed(result, status, [first, second === "cut" ? "unreachable" : second]);
      assert.match(result.error.error.message, new RegExp(`^[^\\n]*\\b${kind}\\b[^\\n]*\\.$`));
      assert.equal(result.headers.get("x-should-retry"), "false");
      await chain.assertSent("gemini", "openai");
    });
  }

  it("lists each attempt in its body", async (t) => {
    const chain = await start(t, { gemini: ["unavailable", "filtered"], openai: times(3, offSchema) });
    const { error, headers } = await chain.classify();
    const { attempts } = error.error;
    assert.deepEqual(
      attempts.map((attempt) => [attempt.target, attempt.kind, attempt.class]),
      [
        [`gemini/${chain.models.gemini}`, "unavailable", "transport"],
        [`gemini/${chain.models.gemini}`, "filtered", "other"],
        ...times(3, [`openai/${chain.models.openai}`, "schema_violation", "schema"]),
      ],
    );
    assert.ok(attempts.every((attempt) => attempt.ms >= 0));
    assert.match(attempts[0].detail, /overloaded/);
    assert.match(attempts[4].detail, /priority/);
    assert.equal(headers.get("x-backstop-attempts"), "5");
  });
});

describe("a success", () => {
  const start = useChain();

  it("has the usage of the delivered attempt, and a log line with every attempt but no content", async (t) => {
    const chain = await start(t, { gemini: [{ ...offSchema, thinking_tokens: 700 }, "auth"] });
    const result = await chain.classify();
    assertTicket(result, "fallback", ["schema_violation", "auth"]);
    assert.equal(result.reply.usage.completion_tokens, Math.ceil(Buffer.byteLength(good.text) / 4));

    const line = await chain.proxy.logOf(result.headers);
    assert.deepEqual([line.route, line.status, line.outcome], ["classify", 200, "fallback"]);
    assert.deepEqual(
      line.attempts.map((attempt) => attempt.kind),
      ["schema_violation", "auth", undefined],
    );
    assert.ok(line.attempts[0].output_tokens > 700);
    await chain.proxy.stop();
    assert.equal(chain.proxy.log.filter((entry) => entry.attempts).length, 1);
    const written = chain.proxy.lines.join() + chain.proxy.stderr;
    for (const secret of [complaint, ticket.summary, "urgent", "test-key", "caller-key"]) {
      assert.ok(!written.includes(secret), secret);
    }
  });

  it("keeps the fields that Backstop does not know, and the caller's key to itself", async (t) => {
    const chain = await start(t, { order: ["openai"], openai: ["empty", good] });
    const extras = { seed: 7, top_p: 0.5, vendor_option: { nested: [1, "two"] } };
    assertTicket(await chain.classify(extras), "retried", ["empty"]);
    for (const { body, headers } of await chain.assertSent("openai", "openai+nonce")) {
      assert.deepEqual(body, { ...body, ...extras });
      assert.equal(headers.authorization, "Bearer openai-test-key");
    }
  });
});

describe("bad input", () => {
  const start = useChain();

  it("gets a 4xx that names the cause, and reaches no provider", async (t) => {
    const chain = await start(t, { config: { limits: { body: 20000 } } });
    const valid = { model: "classify", ...question };
    const cases = [
      ['{"model": "classify", "messages": [', 400, /JSON/],
      ["", 400, /JSON|empty/],
      ["[]", 400, /object/],
      [Buffer.from(JSON.stringify(valid).replace("twice", "tw\xffce"), "latin1"), 400, /UTF-8/],
      [`{"model":"classify","messages":${"[".repeat(5000)}${"]".repeat(5000)}}`, 400, /deep|nest/],
      [{ ...valid, model: undefined }, 400, /model/],
      [{ ...valid, model: "classfy" }, 404, /classfy.*classify/],
      [{ ...valid, messages: undefined }, 400, /messages/],
      [{ ...valid, messages: "Hello" }, 400, /messages/],
      [
        {
          ...valid,
          response_format: {
            type: "json_schema",
            json_schema: { name: "t", schema: { $ref: "https://example.invalid/s" } },
          },
        },
        400,
        /\$ref/,
      ],
      [{ ...valid, user: "x".repeat(20000) }, 413, /20000/],
    ];
    for (const [body, status, cause] of cases) {
      const reply = await chain.proxy.post("/v1/chat/completions", body);
      const { error } = await reply.json();
      assert.equal(reply.status, status, error?.message);
      assert.match(error.message, cause);
    }
    await chain.assertSent();
    assert.equal((await fetch(`${chain.proxy.url}/healthz`)).status, 200);
  });
});

describe("a caller who hangs up", { concurrency: 3 }, () => {
  const start = useChain();

  const moments = [
    ["while the provider is silent", "hang", {}, "closed"],
    ["while its stream is held", "stall", { stream: true }, "closed"],
    ["between two attempts", "unavailable", {}, "answered"],
  ];
  for (const [moment, fault, body, state] of moments) {
    it(`${moment} stops the spending`, async (t) => {
      const chain = await start(t, { order: ["gemini"], gemini: [fault, good], policy: { backoff: "5m" } });
      const abort = new AbortController();
      const pending = chain.classify(body, { signal: abort.signal });
      await waitFor(async () => (await chain.simulator.calls(chain.models.gemini)).length > 0);
      abort.abort();
      assert.ok((await pending).error);
      assert.equal((await chain.proxy.waitForLog((line) => line.attempts)).status, 499);
      const [sent] = await chain.assertSent("gemini");
      assert.equal(sent.state, state);
    });
  }
});
