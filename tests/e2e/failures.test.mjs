// Each kind of failure, and its cure: what the caller got, and what the providers were sent.
import assert from "node:assert/strict";
import { describe, it } from "node:test";
import {
  assertFailed,
  assertOutcome,
  assertTicket,
  brief,
  failuresOf,
  good,
  noncePattern,
  offSchema,
  ticket,
  ticketTool,
  times,
  useChain,
} from "./support/chain.mjs";

// The simulator's step, the kind it is taken for, the outcome, and the call that follows it.
const cures = [
  ["unreachable", "unreachable", "retried", ""],
  ["cut", "unreachable", "retried", ""],
  ["unfinished", "unreachable", "retried", ""],
  ["unavailable", "unavailable", "retried", ""],
  ["stream_error", "unavailable", "retried", ""],
  ["junk", "unavailable", "retried", ""],
  ["hang", "timeout", "retried", "+nonce"],
  ["stall", "timeout", "retried", "+nonce"],
  ["loop", "loop", "retried", "+nonce"],
  ["empty", "empty", "retried", "+nonce"],
  ["invalid_json", "invalid_json", "repaired", "+repair"],
  ["schema_violation", "schema_violation", "repaired", "+repair"],
  ...["rate_limited", "filtered", "auth", "quota", "not_found", "context_length"].map((kind) => [
    kind,
    kind,
    "fallback",
  ]),
];

for (const order of [
  ["gemini", "openai"],
  ["openai", "gemini"],
]) {
  const [first, second] = order;

  describe(`the ticket classifier, on ${first} and then ${second}`, { concurrency: 3 }, () => {
    const useStart = useChain();
    const start = (t, steps, more) => useStart(t, { order, [first]: steps, ...more });

    it("makes one call when all is well", async (t) => {
      const chain = await start(t, [good]);
      assertTicket(await chain.classify(), "first_try");
      await chain.assertSent(first);
    });

    for (const [fault, kind, outcome, change] of cures) {
      it(`${fault}: is ${kind}, and ends as ${outcome}`, async (t) => {
        // What a nonce cures comes back for as long as the prompt is the same.
        const step = { ...good, fault, sticky: change === "+nonce" };
        const policy = kind === "timeout" ? { timeouts: { attempt: brief } } : {};
        const chain = await start(t, [step, good], { policy });
        const result = await chain.classify();
        assertTicket(result, outcome, [kind]);
        const answering = outcome === "fallback" ? second : first;
        assert.equal(result.headers.get("x-backstop-target"), `${answering}/${chain.models[answering]}`);
        assert.equal(result.headers.get("x-backstop-attempts"), "2");
        const calls = await chain.assertSent(first, answering + (change ?? ""));
        assert.deepEqual(
          calls.map((sent) => sent.limit),
          [65536, 65536],
        );
        // A stream that did not assemble to an answer is asked for again without streaming.
        const unstreamed = { stream: undefined, stream_options: undefined };
        if (change === "")
          assert.deepEqual({ ...calls[1].body, ...unstreamed }, { ...calls[0].body, ...unstreamed });
        if (kind === "timeout" || kind === "loop") assert.equal(calls[0].state, "closed");
      });
    }

    it("heals JSON that is only wrapped, without another call", async (t) => {
      const chain = await start(t, [{ ...good, fault: "fenced" }]);
      const result = await chain.classify();
      assertTicket(result, "healed");
      assert.equal(result.text, good.text);
      await chain.assertSent(first);
    });

    const long = { ...good, thinking_tokens: 20000 };

    it("pays once for a long answer that it watches", async (t) => {
      const chain = await start(t, [long]);
      assertTicket(await chain.classify(), "first_try");
      await chain.assertSent(first);
    });

    it("truncated: raises its own limit once, and starts there the next time", async (t) => {
      const chain = await start(t, times(3, long), { policy: { watch: "never" } });
      assertTicket(await chain.classify(), "retried", ["truncated"]);
      assertTicket(await chain.classify(), "first_try");
      const calls = await chain.assertSent(first, first, first);
      assert.deepEqual(
        calls.map((sent) => sent.limit),
        [16384, 65536, 65536],
      );
    });

    it("schema_rejected: sends a plainer schema at no cost in attempts, and remembers", async (t) => {
      const chain = await start(t, ["schema_rejected", good, good], { policy: { attempts: 1 } });
      assertTicket(await chain.classify(), "retried", ["schema_rejected"]);
      assertTicket(await chain.classify(), "first_try");
      const calls = await chain.sent();
      assert.deepEqual(
        calls.map((sent) => sent.provider),
        times(3, first),
      );
      assert.notDeepEqual(calls[1].body, calls[0].body);
      assert.deepEqual(calls[2].body, calls[1].body);
    });

    it("refusal: is delivered, marked as one", async (t) => {
      const chain = await start(t, ["refusal"]);
      const result = await chain.classify();
      assertOutcome(result, "failed", ["refusal"]);
      if (first === "openai")
        assert.equal(result.reply.choices[0].message.refusal, "I cannot help with that.");
      else assert.equal(result.finish, "content_filter");
      assert.ok(!result.text);
      await chain.assertSent(first);
    });

    it("bad_request: moves to the next target", async (t) => {
      const chain = await start(t, ["bad_request"]);
      assertTicket(await chain.classify(), "fallback", ["bad_request"]);
      await chain.assertSent(first, second);
    });

    it("bad_request: is the first target's if every target refuses", async (t) => {
      const chain = await start(t, ["bad_request"], { [second]: ["bad_request"] });
      const result = await chain.classify();
      assertFailed(result, 400, ["bad_request", "bad_request"]);
      assert.equal(result.headers.get("x-backstop-target"), `${first}/${chain.models[first]}`);
    });

    for (const kind of ["auth", "quota", "rate_limited"]) {
      it(`${kind}: tries another key before another target`, async (t) => {
        const chain = await start(t, [kind, good], {
          providers: { [first]: { api_key: ["key-one", "key-two"] } },
        });
        assertTicket(await chain.classify(), "retried", [kind]);
        const calls = await chain.assertSent(first, first);
        const keys = calls.map(({ headers }) =>
          (headers.authorization ?? headers["x-goog-api-key"]).slice(-7),
        );
        assert.deepEqual(keys.sort(), ["key-one", "key-two"]);
      });
    }

    it("rate_limited: waits as told when there is nowhere else to go", async (t) => {
      const chain = await start(t, [{ fault: "rate_limited", retry_after: "400ms" }, good], {
        order: [first],
      });
      assertTicket(await chain.classify(), "retried", ["rate_limited"]);
      const calls = await chain.assertSent(first, first);
      assert.ok(calls[1].ms - calls[0].ms >= 400);
    });
  });
}

describe("when a target's attempts are spent", { concurrency: 3 }, () => {
  const start = useChain();

  // The simulator's step, the kind, and the calls to the first target.
  const lasting = [
    ["unavailable", "unavailable", ["gemini", "gemini", "gemini"]],
    ["hang", "timeout", ["gemini", "gemini+nonce"]],
    ["loop", "loop", ["gemini", "gemini+nonce", "gemini+nonce"]],
    ["malformed_call", "malformed_call", ["gemini", "gemini+nonce", "gemini+nonce"]],
    ["truncated", "truncated", ["gemini"]],
    ["schema_violation", "schema_violation", ["gemini", "gemini+repair", "gemini+repair"]],
  ];
  for (const [fault, kind, expected] of lasting) {
    it(`${kind}: the next target gets the original prompt and limit`, async (t) => {
      const policy = kind === "timeout" ? { timeouts: { attempt: brief } } : {};
      const chain = await start(t, { gemini: times(4, { ...good, fault }), policy });
      assertTicket(await chain.classify(), "fallback", times(expected.length, kind));
      const calls = await chain.assertSent(...expected, "openai");
      assert.equal(calls.at(-1).limit, 65536);
      const nonces = calls.flatMap((sent) => sent.turns[0].match(noncePattern) ?? []);
      assert.equal(new Set(nonces).size, nonces.length, "each nonce is fresh");
    });
  }

  it("backs off between retries", async (t) => {
    const chain = await start(t, {
      gemini: ["unavailable", "unavailable", good],
      policy: { backoff: "200ms" },
    });
    assertTicket(await chain.classify(), "retried", ["unavailable", "unavailable"]);
    const calls = await chain.sent();
    assert.ok(calls[2].ms - calls[0].ms >= 250);
  });

  it("takes the number of attempts from the narrowest place", async (t) => {
    const routes = {
      classify: { attempts: 4, chain: [{ target: "gemini/narrow", attempts: 1 }, "openai/wide"] },
    };
    const chain = await start(t, { config: { routes } });
    await chain.simulator.script("narrow", ["unavailable"]);
    await chain.simulator.script("wide", [...times(3, "empty"), good]);
    assertTicket(await chain.classify(), "fallback", ["unavailable", ...times(3, "empty")]);
  });
});

describe("repair turns", { concurrency: 3 }, () => {
  const start = useChain();

  it("show the bad output, and say where and what was expected", async (t) => {
    const chain = await start(t, { gemini: [offSchema, good] });
    assertTicket(await chain.classify(), "repaired", ["schema_violation"]);
    const repair = (await chain.sent())[1].turns.slice(2).join("\n");
    assert.ok(repair.includes(offSchema.text));
    assert.match(repair.replace(offSchema.text, ""), /priority.*low.*normal.*high/);
  });

  it("replace one another", async (t) => {
    const tooShort = { text: JSON.stringify({ ...ticket, summary: "Short" }) };
    const chain = await start(t, { gemini: [offSchema, tooShort, good] });
    assertTicket(await chain.classify(), "repaired", times(2, "schema_violation"));
    const [, earlier, later] = await chain.sent();
    assert.equal(later.turns.length, earlier.turns.length);
    assert.doesNotMatch(later.turns.join(), /urgent/);
    assert.match(later.turns.at(-1), /summary.*8/);
  });

  it("hold the last 6,000 characters of the output, and four errors in order of path", async (t) => {
    const summary = Array.from({ length: 2000 }, (_, i) => `é${i}`).join(" ");
    const text = JSON.stringify({ zz: 1, yy: 1, xx: 1, priority: 1, category: 1, summary });
    const chain = await start(t, { gemini: [{ text, chunk: 2000 }, good] });
    assertTicket(await chain.classify(), "repaired", ["schema_violation"]);
    const repair = (await chain.sent())[1].turns.slice(2).join("\n");
    assert.ok(repair.includes(text.slice(-6000)) && !repair.includes(text.slice(-6001)));
    const named = repair.replace(text.slice(-6000), "").match(/\b(category|priority|summary|xx|yy|zz)\b/g);
    assert.equal(new Set(named).size, 4, repair.slice(6000));
    assert.ok(named.indexOf("category") <= named.indexOf("priority"));
  });

  it("hold JSON mode to JSON, and a forced tool to its call", async (t) => {
    const chain = await start(t, { gemini: [{ text: "It is about billing." }, good] });
    assertTicket(await chain.ask({ response_format: { type: "json_object" } }), "repaired", ["invalid_json"]);

    await chain.script("gemini", [
      { text: "It is about billing." },
      { calls: [{ name: "file_ticket", arguments: ticket }] },
    ]);
    const result = await chain.ask({
      tools: [ticketTool],
      tool_choice: { type: "function", function: { name: "file_ticket" } },
    });
    assertOutcome(result, "repaired", ["schema_violation"]);
    assert.equal(result.calls[0].function.arguments, good.text);
  });

  it("are needed for what healing must not guess", async (t) => {
    const chain = await start(t);
    const guesses = [
      [good.text.slice(0, -1), "invalid_json"],
      [JSON.stringify({ ...ticket, priority: "High" }), "schema_violation"],
      [JSON.stringify({ ...ticket, summary: 123456789 }), "schema_violation"],
      [JSON.stringify({ ...ticket, extra: true }), "schema_violation"],
      [JSON.stringify({ ...ticket, summary: "x".repeat(121) }), "schema_violation"],
    ];
    for (const [text, kind] of guesses) {
      await chain.script("gemini", [{ text }, good]);
      assertTicket(await chain.classify(), "repaired", [kind]);
    }
  });
});

describe("finish reasons", { concurrency: 3 }, () => {
  const start = useChain();
  const unknown = /^(unavailable|unreachable|filtered|empty|malformed_call)$/;

  // Each comes with a whole, valid ticket, so only the reason shows that something is wrong.
  const reasons = {
    gemini: [
      [/^truncated$/, "MAX_TOKENS"],
      [/^filtered$/, "SAFETY", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "RECITATION", "LANGUAGE"],
      [/^filtered$/, "IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION"],
      [/^refusal$/, "MODEL_ARMOR"],
      [/^(filtered|refusal|auth)$/, "ESCALATION", "PUP_LIMITED_DISABLED"],
      [/^malformed_call$/, "MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL"],
      [/^(bad_request|malformed_call)$/, "MISSING_THOUGHT_SIGNATURE"],
      [unknown, "MALFORMED_RESPONSE", "TOO_MANY_TOOL_CALLS", "IMAGE_OTHER", "NO_IMAGE"],
      [unknown, "OTHER", "FINISH_REASON_UNSPECIFIED", "INVENTED_NEXT_YEAR"],
    ],
    openai: [
      [/^truncated$/, "length"],
      [/^filtered$/, "content_filter"],
      [/^loop$/, "repetition"],
      [unknown, "error", "abort", "aborted", "insufficient_system_resource", "invented_next_year"],
    ],
  };

  for (const [provider, groups] of Object.entries(reasons)) {
    for (const watch of ["always", "never"]) {
      it(`of ${provider} are never taken for a normal stop (watch: ${watch})`, async (t) => {
        const policy = {
          attempts: 1,
          watch,
          breaker: { failures: 0 },
          max_output_tokens: { raise_to: 16384 },
        };
        const chain = await start(t, { order: [provider], policy });
        const wrong = [];
        for (const [kind, ...words] of groups) {
          for (const finish of words) {
            await chain.script(provider, times(3, { ...good, finish }));
            const result = await chain.classify({ user: finish });
            const [seen] = failuresOf(result);
            if (!kind.test(seen) || result.finish === "stop") wrong.push([finish, seen, result.finish]);
          }
        }
        assert.deepEqual(wrong, []);
      });
    }
  }
});
