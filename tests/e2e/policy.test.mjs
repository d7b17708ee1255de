// The settings and headers that steer a request: time, token limits, reactions, nonces and side effects.
import assert from "node:assert/strict";
import { describe, it } from "node:test";
import {
  assertFailed,
  assertOutcome,
  assertTicket,
  brief,
  complaint,
  failuresOf,
  good,
  instruction,
  noncePattern,
  offSchema,
  ticket,
  ticketTool,
  times,
  useChain,
} from "./support/chain.mjs";
import { startMock } from "./support/index.mjs";

const headed = (name, value) => ({ headers: { [name]: value } });
const limitsOf = async (chain) => (await chain.sent()).map((sent) => sent.limit);

describe("time limits", { concurrency: 4 }, () => {
  const start = useChain();
  const hanging = { gemini: times(3, "hang"), openai: times(3, "hang") };

  it("x-backstop-attempt-timeout ends an attempt", async (t) => {
    const chain = await start(t, { gemini: ["hang", good] });
    assertTicket(await chain.classify({}, headed("x-backstop-attempt-timeout", brief)), "retried", [
      "timeout",
    ]);
  });

  const deadlines = {
    "the config's total": [{ timeouts: { total: "3s" } }, {}],
    "x-backstop-timeout": [{}, headed("x-backstop-timeout", "3s")],
    "the deadline that the SDK announces": [{}, headed("x-stainless-timeout", "3")],
  };
  for (const [name, [policy, options]] of Object.entries(deadlines)) {
    it(`${name} leaves a third of the time to the next target`, async (t) => {
      const chain = await start(t, { ...hanging, policy });
      const result = await chain.classify({}, options);
      assertFailed(result, 504, ["timeout", "timeout"]);
      const calls = await chain.assertSent("gemini", "openai");
      assert.deepEqual(
        calls.map((sent) => sent.state),
        ["closed", "closed"],
      );
      const { attempts } = await chain.proxy.logOf(result.headers);
      assert.ok(attempts[1].start_ms >= 1500, "the first target had its share");
    });
  }

  it("starts no retry that cannot fit in the target's share", async (t) => {
    const chain = await start(t, {
      gemini: hanging.gemini,
      policy: { timeouts: { attempt: "2s", total: "4500ms" } },
    });
    assertTicket(await chain.classify(), "fallback", ["timeout"]);
  });

  it("does not wait out a rate limit that outlasts the deadline", async (t) => {
    const chain = await start(t, {
      order: ["gemini"],
      gemini: [{ fault: "rate_limited", retry_after: "36s" }],
    });
    const result = await chain.classify({}, { ...headed("x-backstop-timeout", "20s"), maxRetries: 0 });
    assertFailed(result, 429, ["rate_limited"]);
    assert.equal(result.headers.get("retry-after"), "36");
    assert.notEqual(result.headers.get("x-should-retry"), "false");
  });

  it("connect bounds a TLS handshake that never ends", async (t) => {
    const silent = await startMock(() => {}, { t });
    // It takes the connection and keeps quiet about the bytes it cannot read.
    silent.server.on("clientError", () => {});
    const chain = await start(t, {
      providers: { gemini: { base_url: silent.url.replace("http:", "https:") } },
      policy: { attempts: 1, timeouts: { connect: brief } },
    });
    assertTicket(await chain.classify(), "fallback", ["unreachable"]);
  });
});

describe("request headers", { concurrency: 3 }, () => {
  const start = useChain();

  for (const [asked, made] of [
    ["1", 1],
    ["9", 3],
  ]) {
    it(`x-backstop-attempts: ${asked} makes ${made}`, async (t) => {
      const chain = await start(t, { gemini: times(9, "empty") });
      assertTicket(
        await chain.classify({}, headed("x-backstop-attempts", asked)),
        "fallback",
        times(made, "empty"),
      );
    });
  }

  it("x-backstop-validate: false delivers what is off-schema", async (t) => {
    const chain = await start(t, { gemini: [offSchema] });
    const result = await chain.classify({}, headed("x-backstop-validate", "false"));
    assertOutcome(result, "first_try");
    assert.equal(result.text, offSchema.text);
    assert.doesNotMatch(Object.keys((await chain.sent())[0].headers).join(), /x-backstop/);
  });

  it("a value that makes no sense is refused by name", async (t) => {
    const chain = await start(t);
    for (const name of ["timeout", "attempt-timeout", "attempts", "validate", "hold"]) {
      for (const value of ["soon", "-1"]) {
        const result = await chain.classify({}, headed(`x-backstop-${name}`, value));
        assert.equal(result.status, 400, `${name}: ${value}`);
        assert.match(result.error.message, new RegExp(`x-backstop-${name}`));
      }
    }
    await chain.assertSent();
  });
});

describe("token limits", { concurrency: 3 }, () => {
  const start = useChain();
  const hungry = times(3, { ...good, thinking_tokens: 1000 });

  for (const field of ["max_tokens", "max_completion_tokens"]) {
    it(`the caller's ${field} is never raised`, async (t) => {
      const chain = await start(t, { gemini: hungry });
      assertTicket(await chain.classify({ [field]: 500 }), "fallback", ["truncated"]);
      assert.deepEqual(await limitsOf(chain), [500, 500]);
    });
  }

  it("the ceiling caps the raise, and the caller's limit", async (t) => {
    const policy = { max_output_tokens: { default: 100, raise_to: 9000, ceiling: 2000 } };
    const chain = await start(t, { gemini: hungry, policy });
    assertTicket(await chain.classify(), "retried", ["truncated"]);
    assertTicket(await chain.classify({ max_tokens: 5000 }), "first_try");
    assert.deepEqual(await limitsOf(chain), [100, 2000, 2000]);
  });

  it("a raised limit stays for the repair that follows", async (t) => {
    const gemini = [hungry[0], { ...hungry[0], ...offSchema }, hungry[0]];
    const chain = await start(t, { gemini, policy: { max_output_tokens: { default: 100 } } });
    assertTicket(await chain.classify(), "repaired", ["truncated", "schema_violation"]);
    assert.deepEqual(await limitsOf(chain), [100, 65536, 65536]);
  });

  it("a live stream gets no limit but the caller's or the ceiling", async (t) => {
    for (const ceiling of [undefined, 2000]) {
      const chain = await start(t, { policy: { max_output_tokens: { ceiling } } });
      assertOutcome(await chain.ask({ stream: true }), "first_try");
      assert.deepEqual(await limitsOf(chain), [ceiling]);
    }
  });

  it("a default that is written in the config is sent on a live stream too", async (t) => {
    const chain = await start(t, { policy: { max_output_tokens: { default: 100 } } });
    assertOutcome(await chain.ask({ stream: true }), "first_try");
    assert.deepEqual(await limitsOf(chain), [100]);
  });

  it("a loop that reaches the limit unwatched is a loop, and the limit stays", async (t) => {
    const chain = await start(t, { gemini: [{ ...good, fault: "loop" }, good], policy: { watch: "never" } });
    assertTicket(await chain.classify(), "retried", ["loop"]);
    await chain.assertSent("gemini", "gemini+nonce");
    assert.deepEqual(await limitsOf(chain), [16384, 16384]);
  });

  it("with loop_detection off, a loop runs to its limit", async (t) => {
    const gemini = [{ ...good, fault: "loop", chunk: 8000 }, good];
    const chain = await start(t, { gemini, policy: { loop_detection: false } });
    assertTicket(await chain.classify(), "fallback", ["truncated"]);
  });

  it("plain text that stops at the caller's limit is a normal answer", async (t) => {
    const chain = await start(t, { gemini: [{ text: "One two three four five six." }] });
    const result = await chain.ask({ max_tokens: 2 });
    assertOutcome(result, "first_try");
    assert.deepEqual([result.text, result.finish], ["One two ", "length"]);
  });
});

describe("answers that are delivered although they failed", { concurrency: 3 }, () => {
  const start = useChain();

  for (const [fault, finish, count] of [
    ["truncated", "length", 4],
    ["filtered", "content_filter", 2],
  ]) {
    it(`plain text that is ${fault} to the end keeps its true finish reason`, async (t) => {
      const steps = times(2, { fault, text: "Half of this" });
      const chain = await start(t, { gemini: steps, openai: steps });
      const result = await chain.ask();
      assertOutcome(result, "failed", times(count, fault));
      assert.deepEqual([result.text, result.finish], ["Half o", finish]);
    });
  }

  const badCall = { calls: [{ name: "file_ticket", arguments: { ...ticket, priority: "urgent" } }] };
  const toolUses = [
    ["an unforced, lax tool is delivered", { tools: [ticketTool] }, 200],
    [
      "a strict tool is not",
      { tools: [{ ...ticketTool, function: { ...ticketTool.function, strict: true } }] },
      422,
    ],
    [
      "a forced tool is not",
      { tools: [ticketTool], tool_choice: { type: "function", function: { name: "file_ticket" } } },
      422,
    ],
  ];
  for (const [name, body, status] of toolUses) {
    it(`an off-schema call of ${name}`, async (t) => {
      const chain = await start(t, {
        gemini: times(2, badCall),
        openai: times(2, badCall),
        policy: { attempts: 2 },
      });
      const result = await chain.ask(body);
      assert.deepEqual([result.status, failuresOf(result)], [status, times(4, "schema_violation")]);
      assert.equal(result.headers.get("x-backstop-outcome"), "failed");
      if (status === 200) assert.equal(JSON.parse(result.calls[0].function.arguments).priority, "urgent");
      await chain.assertSent("gemini", "gemini+repair", "openai", "openai+repair");
    });
  }

  it("an empty turn after a tool result is no failure", async (t) => {
    const chain = await start(t, { gemini: ["empty"] });
    const asked = { id: "call_1", type: "function", function: { name: "file_ticket", arguments: good.text } };
    const messages = [
      { role: "user", content: complaint },
      { role: "assistant", tool_calls: [asked] },
      { role: "tool", tool_call_id: "call_1", content: "Filed." },
    ];
    assertOutcome(await chain.ask({ tools: [ticketTool], messages }), "first_try");
  });
});

describe("on_failure", { concurrency: 3 }, () => {
  const start = useChain();
  const reacting = (t, kind, reaction, step) =>
    start(t, { gemini: [step, good], policy: { on_failure: { [kind]: reaction } } });

  it("retry", async (t) => {
    const chain = await reacting(t, "filtered", "retry", "filtered");
    assertTicket(await chain.classify(), "retried", ["filtered"]);
  });

  it("next", async (t) => {
    const chain = await reacting(t, "refusal", "next", "refusal");
    assertTicket(await chain.classify(), "fallback", ["refusal"]);
    await chain.assertSent("gemini", "openai");
  });

  it("fail", async (t) => {
    const chain = await reacting(t, "unavailable", "fail", "unavailable");
    assertFailed(await chain.classify({}, { maxRetries: 0 }), 502, ["unavailable"]);
    await chain.assertSent("gemini");
  });

  it("deliver", async (t) => {
    const chain = await reacting(t, "schema_violation", "deliver", offSchema);
    const result = await chain.classify();
    assertOutcome(result, "failed", ["schema_violation"]);
    assert.equal(result.text, offSchema.text);
  });
});

describe("the nonce", { concurrency: 3 }, () => {
  const start = useChain();
  const marked = (turns) =>
    turns.map((turn) => turn.replace(new RegExp(`\\s*${noncePattern.source}\\s*`), "@"));
  const userOnly = { messages: [{ role: "user", content: complaint }] };

  const places = [
    ["starts the system text", "start", {}, [`@${instruction}`, complaint]],
    ["starts the user's text if there is no system text", "start", userOnly, [`@${complaint}`]],
    ["comes after all that is cached, with `end`", "end", {}, [instruction, `${complaint}@`]],
    ["is left out, with `none`", "none", {}, [instruction, complaint]],
  ];
  for (const provider of ["gemini", "openai"]) {
    for (const [name, nonce, body, expected] of places) {
      it(`${name} (${provider})`, async (t) => {
        const chain = await start(t, { order: [provider], [provider]: ["empty", good], policy: { nonce } });
        assertTicket(await chain.classify(body), "retried", ["empty"]);
        assert.equal(marked((await chain.sent())[1].turns).join(""), expected.join(""));
      });
    }
  }
});

describe("a request that acts at the provider", { concurrency: 3 }, () => {
  const start = useChain();
  const acting = { tools: [{ type: "mcp", server_label: "crm", server_url: "https://crm.invalid/mcp" }] };
  const starting = (t, step, policy) => start(t, { order: ["openai"], openai: [step, good], policy });

  for (const [fault, kind, status] of [
    ["unavailable", "unavailable", 502],
    ["unreachable", "unreachable", 502],
    ["schema_violation", "schema_violation", 422],
  ]) {
    it(`is not sent again after ${fault}`, async (t) => {
      const chain = await starting(t, { ...good, fault });
      assertFailed(await chain.classify(acting, { maxRetries: 0 }), status, [kind]);
      await chain.assertSent("openai");
    });
  }

  it("is sent again when the provider provably did nothing", async (t) => {
    const chain = await starting(t, { fault: "rate_limited", retry_after: "1ms" });
    assertTicket(await chain.classify(acting), "retried", ["rate_limited"]);
  });

  it("is sent again when no connection came about", async (t) => {
    // A TLS handshake with a plain server fails before any byte of the request has left.
    const plain = await startMock(() => {}, { t });
    const providers = { openai: { base_url: plain.url.replace("http:", "https:") } };
    const chain = await start(t, { order: ["openai"], providers });
    assertFailed(await chain.classify(acting), 502, times(3, "unreachable"));
  });

  it("is sent again on a route with replay", async (t) => {
    const chain = await starting(t, "unavailable", { replay: true });
    assertTicket(await chain.classify(acting), "retried", ["unavailable"]);
  });
});
