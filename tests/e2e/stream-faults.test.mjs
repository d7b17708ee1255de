// Streams that must be exact to the byte: a fault at every event, odd framing, and odd providers.
import assert from "node:assert/strict";
import { once } from "node:events";
import http from "node:http";
import { describe, it } from "node:test";
import {
  asSchema,
  assertOutcome,
  assertTicket,
  brief,
  good,
  question,
  startDirect,
  ticketSchema,
  ticketTool,
  times,
} from "./support/chain.mjs";
import {
  beginStream,
  chatChunk,
  chatCompletion,
  geminiReply,
  sendJson,
  sendStream,
  sleep,
  sse,
  waitFor,
} from "./support/index.mjs";

const structured = asSchema(ticketSchema);
const pieces = good.text.match(/.{1,32}/g);
const exchanges = {
  openai: [
    chatChunk({ role: "assistant", content: "" }),
    ...pieces.map((content) => chatChunk({ content })),
    chatChunk({}, "stop"),
    { ...chatChunk({}), choices: [], usage: chatCompletion("").usage },
    "[DONE]",
  ],
  gemini: [...pieces.map((text) => geminiReply(text, null)), geminiReply("")],
};
const modes = { watched: structured, held: { ...structured, stream: true }, live: { stream: true } };
const quietCircuit = { breaker: { failures: 0 } };

for (const [type, events] of Object.entries(exchanges)) {
  describe(`one exchange with ${type}, with a fault at every event`, { concurrency: 2 }, () => {
    // Every place in every mode, all at once. The caller names its case in the prompt.
    async function atEveryEvent(t, policy, misbehave, check) {
      const seen = new Map();
      const direct = await startDirect(t, type, { ...quietCircuit, ...policy }, async (request, response) => {
        const [name, count] = request.text.match(/case \w+ (\d+)/);
        if (seen.has(name)) return sendStream(response, events);
        await beginStream(response, events.slice(0, Number(count)));
        seen.set(name, request);
        misbehave(response);
      });
      const cases = Object.keys(modes).flatMap((mode) => events.map((_, count) => [mode, count]));
      await Promise.all(
        cases.map(async ([mode, count]) => {
          const name = `case ${mode} ${count}`;
          const ask = (options) =>
            direct.ask({ ...modes[mode], messages: [{ role: "user", content: name }] }, options);
          await check({ ask, mode, name, arrived: () => waitFor(() => seen.has(name)) });
          await waitFor(() => seen.get(name).closed, `the provider's connection to close in ${name}`);
        }),
      );
      return { calls: direct.mock.requests.length, cases: cases.length };
    }

    async function wholeOrThrown({ ask, mode, name }) {
      const result = await ask();
      if (!result.error) return assert.deepEqual([result.text, result.finish], [good.text, "stop"], name);
      assert.equal(mode, "live", `${name} could have been cured: ${result.error.message}`);
      assert.ok(result.text !== "" && good.text.startsWith(result.text), name);
      assert.equal(result.finish, undefined, name);
    }

    it("cut: the SDK gets the whole answer or throws", (t) =>
      atEveryEvent(t, {}, (response) => response.destroy(), wholeOrThrown));

    it("stall: the SDK gets the whole answer or throws", (t) =>
      atEveryEvent(t, { timeouts: { first_token: brief, idle: brief } }, () => {}, wholeOrThrown));

    it("hang-up: the provider's connection is closed, and no call follows", async (t) => {
      const { calls, cases } = await atEveryEvent(
        t,
        {},
        () => {},
        async ({ ask, arrived }) => {
          const abort = new AbortController();
          const pending = ask({ signal: abort.signal });
          await arrived();
          abort.abort();
          await pending;
        },
      );
      assert.equal(calls, cases);
    });

    it("read boundaries and line endings do not matter", async (t) => {
      for (const newline of ["\n", "\r\n"]) {
        const wire = Buffer.from(
          `: hello\n\n${events.map((event) => sse(event)).join("")}`.replaceAll("\n", newline),
        );
        const direct = await startDirect(t, type, {}, async (request, response) => {
          await beginStream(response);
          for (const byte of wire) await new Promise((done) => response.write(Buffer.of(byte), done));
          response.end();
        });
        for (const body of Object.values(modes)) assertTicket(await direct.ask(body), "first_try");
      }
    });

    it("keep-alive bytes are not progress", async (t) => {
      const direct = await startDirect(t, type, { timeouts: { idle: brief } }, async (request, response) => {
        if (request.index > 0) return sendStream(response, events);
        await beginStream(response, events.slice(0, 2));
        const nothing = type === "openai" ? chatChunk({ content: "" }) : geminiReply("", null);
        for (; !request.closed; await sleep(50)) response.write(`: still here\n\n${sse(nothing)}`);
      });
      assertTicket(await direct.ask(structured), "retried", ["timeout"]);
    });

    it("a reply is read by its content type, whatever was asked for", async (t) => {
      const whole = type === "openai" ? chatCompletion(good.text) : geminiReply(good.text);
      const direct = await startDirect(t, type, {}, (request, response) =>
        request.body.stream || request.url.includes(":stream")
          ? sendJson(response, whole)
          : sendStream(response, events),
      );
      for (const body of [...Object.values(modes), {}]) assertTicket(await direct.ask(body), "first_try");
    });
  });
}

describe("OpenAI-compatible servers", { concurrency: 3 }, () => {
  const events = exchanges.openai;
  const failure = { error: { message: "Upstream failed", code: 502 } };

  it("may end a stream with a finish reason alone, or with [DONE] alone", async (t) => {
    for (const sent of [events.slice(0, -2), [...events.slice(0, -3), "[DONE]"]]) {
      const direct = await startDirect(t, "openai", {}, (request, response) => sendStream(response, sent));
      for (const body of Object.values(modes)) {
        const result = await direct.ask(body);
        assertOutcome(result, "first_try");
        assert.equal(result.text, good.text);
      }
    }
  });

  it("may send an error after the finish reason", async (t) => {
    const direct = await startDirect(t, "openai", { attempts: 1 }, (request, response) =>
      sendStream(response, [...events.slice(0, -2), failure, "[DONE]"]),
    );
    for (const body of Object.values(modes)) {
      const result = await direct.ask(body);
      assert.match(result.error.message, /Upstream failed/);
      assert.equal(result.finish, undefined);
    }
  });

  it("may pause inside a tool call for longer than idle", async (t) => {
    const fragment = (part) => chatChunk({ tool_calls: [{ index: 0, ...part }] });
    const direct = await startDirect(
      t,
      "openai",
      { timeouts: { idle: "100ms" } },
      async (request, response) => {
        await beginStream(response, [
          fragment({ id: "c", type: "function", function: { name: "file_ticket", arguments: pieces[0] } }),
        ]);
        await sleep(500);
        response.write(sse(fragment({ function: { arguments: pieces.slice(1).join("") } })));
        response.end(sse(chatChunk({}, "tool_calls")) + sse("[DONE]"));
      },
    );
    const result = await direct.ask({ stream: true, tools: [ticketTool] });
    assertOutcome(result, "first_try");
    assert.equal(result.calls[0].function.arguments, good.text);
  });

  // What is refused, how, and the error's fields.
  const refusals = [
    [
      "a stream",
      (body) => body.stream,
      {
        message: "Your organization must be verified to stream this model.",
        param: "stream",
        code: "unsupported_value",
      },
    ],
    [
      "stream_options",
      (body) => body.stream_options,
      { message: "Unrecognized request argument supplied: stream_options" },
    ],
    [
      "the default limit",
      (body) => (body.max_tokens ?? body.max_completion_tokens) > 4096,
      {
        message: "max_tokens is too large: 16384. This model supports at most 4096 completion tokens.",
        param: "max_tokens",
      },
    ],
  ];
  for (const [name, refuses, error] of refusals) {
    it(`may refuse ${name}, which Backstop added: that costs no attempt, and is remembered`, async (t) => {
      const direct = await startDirect(t, "openai", { attempts: 1 }, ({ body }, response) =>
        refuses(body) ? sendJson(response, { error }, 400) : sendJson(response, chatCompletion(good.text)),
      );
      assert.equal((await direct.ask(structured)).text, good.text);
      assertTicket(await direct.ask(structured), "first_try");
      assert.deepEqual(
        direct.mock.requests.map(({ body }) => Boolean(refuses(body))),
        [true, false, false],
      );
    });
  }

  it("a limit that only overflowed the context is corrected, but not remembered", async (t) => {
    const limitOf = (body) => body.max_tokens ?? body.max_completion_tokens;
    const overflow = (limit) =>
      `This model's maximum context length is 20000 tokens. However, you requested ${8000 + limit} tokens (8000 in the messages, ${limit} in the completion).`;
    const direct = await startDirect(t, "openai", { attempts: 1 }, ({ index, body }, response) =>
      index === 0
        ? sendJson(response, { error: { message: overflow(limitOf(body)) } }, 400)
        : sendJson(response, chatCompletion(good.text)),
    );
    assert.equal((await direct.ask(structured)).text, good.text);
    await direct.ask(structured);
    const limits = direct.mock.requests.map(({ body }) => limitOf(body));
    assert.ok(limits[1] === undefined || limits[1] <= 12000);
    assert.equal(limits[2], limits[0]);
  });

  it("watch keeps several choices, logprobs and unknown fields", async (t) => {
    const logprobs = (...texts) => ({
      content: texts.map((token) => ({ token, logprob: -0.5, top_logprobs: [] })),
    });
    const extras = { system_fingerprint: "fp", vendor: { region: "eu" } };
    const choice = (index) => ({
      index,
      message: { role: "assistant", content: good.text },
      logprobs: logprobs(...pieces),
      finish_reason: "stop",
    });
    const whole = { ...chatCompletion(""), ...extras, choices: [choice(0), choice(1)] };
    const both = (rest) =>
      [0, 1].map((index) => ({
        ...chatChunk({}),
        ...extras,
        choices: [{ index, finish_reason: null, ...rest }],
      }));
    const streamed = [
      ...both({ delta: { role: "assistant", content: "" } }),
      ...pieces.flatMap((content) => both({ delta: { content }, logprobs: logprobs(content) })),
      ...both({ delta: {}, finish_reason: "stop" }),
      ...events.slice(-2),
    ];
    const direct = await startDirect(t, "openai", {}, ({ body }, response) =>
      body.stream ? sendStream(response, streamed) : sendJson(response, whole),
    );
    assert.deepEqual((await direct.ask({ ...structured, n: 2, logprobs: true })).reply, whole);
  });

  it("one bad choice of several fails the reply", async (t) => {
    const reply = chatCompletion(good.text);
    reply.choices.push({ ...chatCompletion("{}").choices[0], index: 1 });
    const direct = await startDirect(t, "openai", { attempts: 1 }, (request, response) =>
      sendJson(response, reply),
    );
    assert.equal((await direct.ask({ ...structured, n: 2 })).status, 422);
  });

  it("a slow reader slows the provider, and still gets everything", async (t) => {
    const count = 1500;
    let written = 0;
    let blocked = false;
    const direct = await startDirect(
      t,
      "openai",
      { timeouts: { idle: brief } },
      async (request, response) => {
        await beginStream(response);
        for (; written < count; written++) {
          // Only the bytes matter here, so most of them are padding that no inspection reads.
          blocked = !response.write(
            sse({ ...chatChunk({ content: `${written} ` }), obfuscation: "x".repeat(32768) }),
          );
          if (blocked) await once(response, "drain");
        }
        response.end(sse(chatChunk({}, "stop")) + sse("[DONE]"));
      },
    );
    const request = http.request(`${direct.proxy.url}/v1/chat/completions`, { method: "POST", agent: false });
    const [reply] = await once(
      request.end(JSON.stringify({ model: "p/m", ...question, stream: true })),
      "response",
    );

    // Longer than idle: the silence is the caller's, so it must not count against the provider.
    await waitFor(async () => {
      const before = written;
      await sleep(1700);
      return written === before;
    });
    // The kernel's buffers can grow to tens of megabytes.
    assert.ok(blocked && written < count - 100, `the provider could write ${written} events`);
    let wire = "";
    for await (const piece of reply.setEncoding("utf8")) wire += piece;
    assert.equal(wire.match(/"content":"\d+ "/g).length, count);
    assert.ok(wire.endsWith(sse("[DONE]")));
  });
});

describe("Gemini's CONTINUATION", () => {
  const hops = pieces.map((text, hop) => {
    const reply = geminiReply(text, hop < pieces.length - 1 ? "CONTINUATION" : "STOP");
    if (hop < pieces.length - 1) reply.candidates[0].continuationToken = `token-${hop + 1}`;
    return reply;
  });

  for (const [mode, body] of Object.entries({ ...modes, unwatched: {} })) {
    it(`is followed to the end, as one answer (${mode})`, async (t) => {
      const direct = await startDirect(t, "gemini", { attempts: 1 }, (request, response) => {
        const hop = hops[request.body.continuationToken?.at(-1) ?? 0];
        return request.url.includes(":stream") ? sendStream(response, [hop]) : sendJson(response, hop);
      });
      assertTicket(await direct.ask(body), "first_try");
      const bodies = direct.mock.requests.map((request) => ({
        ...request.body,
        continuationToken: undefined,
      }));
      assert.deepEqual(bodies, times(hops.length, bodies[0]));
    });
  }
});
