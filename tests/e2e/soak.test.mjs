// Many requests with faults, hang-ups and reloads, through hedges, queues, resumes, splits and a budget.
// $SOAK_REQUESTS sets how many.
//
// Each request carries its own number, which decides what the provider does to it and must come back in
// the answer. Nothing is kept for each request, so the test's own memory is flat too.
import assert from "node:assert/strict";
import { once } from "node:events";
import http from "node:http";
import { test } from "node:test";
import { descriptorsOf, hasSanitizer, megabytesOf } from "./support/echo.mjs";
import {
  chatChunk,
  chatCompletion,
  geminiReply,
  sendJson,
  sse,
  startBackstop,
  waitFor,
} from "./support/index.mjs";

const total = Number(process.env.SOAK_REQUESTS ?? 4000);
const callers = 32;
const reloadEvery = Math.min(total / 8, 10_000);

/** The same pseudo-random number below `range` for the same request and purpose. */
function drawn(id, purpose, range) {
  let bits = Math.imul(id ^ Math.imul(purpose, 0x9e3779b9), 0x85ebca6b);
  bits = Math.imul(bits ^ (bits >>> 15), 0xc2b2ae35);
  return ((bits ^ (bits >>> 16)) >>> 0) % range;
}

const transportFaults = ["unavailable", "rate_limited", "reset", "cut", "junk"];
const outputFaults = ["truncated", "invalid_json", "off_schema", "fenced", "empty"];

function planFor(id) {
  const structured = drawn(id, 1, 2) === 0;
  const faults = structured ? [...transportFaults, ...outputFaults] : transportFaults;
  let fault = drawn(id, 2, 5) === 0 ? faults[drawn(id, 3, faults.length)] : undefined;
  // These take long, so they are rare.
  if (fault && drawn(id, 4, 100) === 0) fault = structured && drawn(id, 5, 2) === 0 ? "loop" : "hang";
  // A batch outgrows the model's limit until it is split into pairs.
  const items = structured && !fault && drawn(id, 11, 20) === 0 ? [0, 1, 2, 3, 4, 5] : undefined;
  const route = drawn(id, 9, 2) === 0 ? "openai-first" : "gemini-first";
  return {
    structured,
    items,
    fault,
    lasting: drawn(id, 6, 4) === 0, // on every attempt, not only the first
    stream: drawn(id, 7, 3) === 0,
    hangsUp: drawn(id, 8, 50) === 0,
    route: items ? "batch" : route,
  };
}

function rightAnswer(id, { structured, items }) {
  if (items) return JSON.stringify({ results: items.map((item) => `${id}-${item}`) });
  return structured ? `{"id":${id},"kind":"ok"}` : `This is answer ${id}.`;
}

function outputFor(fault, right) {
  const outputs = {
    truncated: right.slice(0, -4),
    invalid_json: right.slice(0, -1),
    off_schema: right.replace("ok", "wrong"),
    fenced: `\`\`\`json\n${right}\n\`\`\``,
    empty: "",
    loop: right.slice(0, -2) + "and again ".repeat(1000),
  };
  return outputs[fault] ?? right;
}

function answer(response, { gemini, stream }, fault, right) {
  if (fault === "hang") return undefined;
  if (fault === "reset") return response.destroy();
  if (fault === "junk") return sendJson(response, "<html>");
  if (fault === "unavailable") return sendJson(response, { error: { message: "busy" } }, 503);
  if (fault === "rate_limited")
    return sendJson(response, { error: { message: "slow down" } }, 429, { "retry-after-ms": 1 });

  const text = outputFor(fault, right);
  const finish = { true: ["length", "MAX_TOKENS"], false: ["stop", "STOP"] }[
    fault === "truncated" || fault === "loop"
  ][Number(gemini)];
  const [first, rest] = [text.slice(0, 8), text.slice(8)];
  let parts;
  if (!stream) {
    const body = JSON.stringify(gemini ? geminiReply(text, finish) : chatCompletion(text, finish));
    parts = [body.slice(0, 50), body.slice(50)];
  } else if (gemini) {
    parts = [sse(geminiReply(first, null)), sse(geminiReply(rest, finish))];
  } else {
    parts = [
      sse(chatChunk({ role: "assistant", content: first })),
      sse(chatChunk({ content: rest }, finish)) + sse("[DONE]"),
    ];
  }
  response.writeHead(200, { "content-type": stream ? "text/event-stream" : "application/json" });
  return fault === "cut" ? response.write(parts[0], () => response.destroy()) : response.end(parts.join(""));
}

/** `open` maps the number of each request in flight to what both sides know of it. */
async function startProvider(t, open) {
  const server = http.createServer({ keepAliveTimeout: 0, noDelay: true }, (request, response) => {
    let body = "";
    request.on("data", (bytes) => (body += bytes));
    request.on("end", () => {
      const id = Number(/request (\d+)\./.exec(body)[1]);
      const state = open.get(id);
      if (!state || state.plan.hangsUp) return state?.hangUp(response);
      const gemini = request.url.includes("/models/");
      const stream = gemini ? request.url.includes("stream") : body.includes('"stream":true');
      if (state.plan.items) {
        const items = [...body.matchAll(/<item>(\d)/g)].map(([, item]) => item);
        const fault = items.length > 2 ? "truncated" : undefined;
        return answer(response, { gemini, stream }, fault, rightAnswer(id, { items }));
      }
      const fault = state.attempts++ === 0 || state.plan.lasting ? state.plan.fault : undefined;
      return answer(response, { gemini, stream }, fault, rightAnswer(id, state.plan));
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => {
    server.close();
    server.closeAllConnections();
  });
  return server;
}

// With each reload a provider's key changes too. Its `concurrent` is below the number of callers, so some wait.
const configFor = (url, generation) => ({
  threads: 2,
  providers: {
    openai: {
      type: "openai",
      base_url: `${url}/v1`,
      api_key: `openai-key-${generation}`,
      limits: { concurrent: 8 },
    },
    gemini: { type: "gemini", base_url: url, api_key: ["gemini-key-1", "gemini-key-2"] },
  },
  store: "spending.json",
  prices: { "*": { input: 1, output: 1 } },
  budget: { usd: 1_000_000, per: "month" },
  defaults: {
    attempts: 2,
    queue: "1s",
    backoff: "1ms",
    timeouts: { attempt: "500ms", total: "20s" },
    breaker: { cooldown: "100ms" },
  },
  routes: {
    "openai-first": ["openai/a", "gemini/b"],
    batch: { chain: ["gemini/c", "openai/d"], split: { items: { tag: "item" }, into: "$.results" } },
    "gemini-first": { chain: ["gemini/c", "openai/d"], hedge_after: "100ms" },
  },
});

function requestBody(id, { structured, items, stream, route }) {
  // Now and then a schema never seen before, to turn the cache over.
  const description = drawn(id, 10, 20) === 0 ? `form ${id}` : "usual";
  const properties = items
    ? { results: { type: "array", items: { type: "string" }, minItems: items.length } }
    : { id: { type: "integer", description }, kind: { enum: ["ok", "fine"] } };
  const schema = {
    type: "object",
    properties,
    required: Object.keys(properties),
    additionalProperties: false,
  };
  const list = items?.map((item) => `\n<item>${item}</item>`).join("") ?? "";
  return JSON.stringify({
    model: route,
    stream,
    messages: [{ role: "user", content: `Answer request ${id}.${list}` }],
    ...(structured && { response_format: { type: "json_schema", json_schema: { name: "answer", schema } } }),
  });
}

/** The answer that an SDK would return, or undefined where it would raise an error. */
function deliveredAnswer({ status, text }, { stream }) {
  if (status !== 200) {
    assert.ok([422, 429, 502, 504].includes(status) && JSON.parse(text).error.message, text);
    return undefined;
  }
  if (!stream) return JSON.parse(text).choices[0].message.content;
  const events = [...text.matchAll(/^data: (\{.*)$/gm)].map(([, data]) => JSON.parse(data));
  if (events.some((event) => event.error)) return undefined;
  assert.ok(text.endsWith("data: [DONE]\n\n"), text);
  return events.map((event) => event.choices[0]?.delta.content ?? "").join("");
}

/** Resolves to the reply, or to nothing once the caller has hung up and the provider's call is closed. */
function call(proxy, agent, id, state) {
  return new Promise((resolve, reject) => {
    const request = http.request(
      `${proxy.url}/v1/chat/completions`,
      { method: "POST", agent },
      (response) => {
        let text = "";
        response.on("data", (bytes) => (text += bytes)).on("error", reject);
        response.on("end", () => resolve({ status: response.statusCode, headers: response.headers, text }));
      },
    );
    request.on("error", reject).end(requestBody(id, state.plan));
    state.hangUp = (providerSide) => {
      providerSide.on("close", () => resolve(undefined));
      request
        .off("error", reject)
        .on("error", () => {})
        .destroy();
    };
  });
}

test(`${total} requests with faults, hang-ups and reloads`, { timeout: 120_000 + total * 10 }, async (t) => {
  const open = new Map();
  const provider = await startProvider(t, open);
  const url = `http://127.0.0.1:${provider.address().port}`;
  const proxy = await startBackstop(configFor(url, 0), { t });
  // The harness would keep every line.
  proxy.child.stdout.removeAllListeners("data");
  const logged = { lines: 0, reloads: 0 };
  const seenInLog = new Set();
  const expectedInLog = ['"outcome":"resumed"', '"cure":"hedge"', '"waited_ms"'];
  proxy.child.stdout.on("data", (bytes) => {
    for (let at = bytes.indexOf(10); at >= 0; at = bytes.indexOf(10, at + 1)) logged.lines++;
    for (const sign of expectedInLog) if (bytes.includes(sign)) seenInLog.add(sign);
    if (bytes.includes('"reloaded"')) logged.reloads++;
  });
  const descriptorsAtRest = descriptorsOf(proxy);
  const counts = {};
  const count = (name) => (counts[name] = (counts[name] ?? 0) + 1);

  let next = 0;
  async function keepCalling(agent, end) {
    while (next < end) {
      const id = next++;
      if (id % reloadEvery === Math.floor(reloadEvery / 2)) {
        proxy.writeConfig(configFor(url, id));
        proxy.signal("SIGHUP");
      }
      const state = { plan: planFor(id), attempts: 0 };
      open.set(id, state);
      const reply = await call(proxy, agent, id, state);
      open.delete(id);
      const delivered = reply && deliveredAnswer(reply, state.plan);
      if (delivered !== undefined) {
        assert.equal(delivered, rightAnswer(id, state.plan), JSON.stringify({ id, ...state.plan, ...reply }));
        count(reply.headers["x-backstop-outcome"]);
      } else {
        count(reply ? `error ${state.plan.fault ? "after a fault" : "without a fault"}` : "hung up");
      }
    }
  }

  const megabytes = [];
  for (let quarter = 1; quarter <= 4; quarter++) {
    const agent = new http.Agent({ keepAlive: true, noDelay: true });
    await Promise.all(Array.from({ length: callers }, () => keepCalling(agent, (total * quarter) / 4)));
    agent.destroy();
    provider.closeIdleConnections();
    await waitFor(() => descriptorsOf(proxy) <= descriptorsAtRest + 2, "the connections to be closed");
    megabytes.push(Math.round(megabytesOf(proxy)));
  }
  t.diagnostic(
    `${JSON.stringify(counts)}; ${logged.reloads} reloads; resident MB after each quarter: ${megabytes}`,
  );

  for (const outcome of [
    "first_try",
    "healed",
    "retried",
    "repaired",
    "fallback",
    "split",
    "hung up",
    "error after a fault",
  ]) {
    assert.ok(counts[outcome] > 0, `no request ended as ${outcome}`);
  }
  // A starved machine can time out a healthy call on every attempt, but hardly ever.
  assert.ok((counts["error without a fault"] ?? 0) <= total / 500);
  assert.ok(counts["error after a fault"] < total / 8);
  assert.ok(logged.reloads > 0);
  await waitFor(() => logged.lines >= total, "a log line for each request");
  assert.deepEqual(seenInLog, new Set(expectedInLog));
  if (!hasSanitizer()) assert.ok(megabytes[3] <= megabytes[1] * 1.1 + 8, `memory grew: ${megabytes}`);
});
