// The ticket classifier, the official `openai` SDK, and a Gemini-then-OpenAI chain in front of the simulator.
//
//   describe("...", () => {
//     const start = useChain();
//     it("...", async (t) => {
//       const chain = await start(t, { gemini: ["unavailable", good], policy: { attempts: 2 } });
//       assertTicket(await chain.classify(), "retried", ["unavailable"]);
//       await chain.assertSent("gemini", "gemini");
//
// Each test has a proxy of its own, since a proxy remembers how its providers have behaved.
import assert from "node:assert/strict";
import { after, before } from "node:test";
import OpenAI from "openai";
import { startBackstop } from "./backstop.mjs";
import { startMock } from "./mock.mjs";
import { startSimulator } from "./simulator.mjs";

export const ticketSchema = {
  $schema: "https://json-schema.org/draft/2020-12/schema",
  type: "object",
  properties: {
    category: { type: "string", enum: ["billing", "bug", "account", "other"] },
    priority: { type: "string", enum: ["low", "normal", "high"] },
    summary: { type: "string", minLength: 8, maxLength: 120 },
  },
  required: ["category", "priority", "summary"],
  additionalProperties: false,
};
export const ticket = { category: "billing", priority: "high", summary: "Charged twice for März ✓" };
export const instruction = "Classify the support ticket.";
export const complaint = "I was charged twice this month.";
export const question = {
  temperature: 0.2,
  messages: [
    { role: "system", content: instruction },
    { role: "user", content: complaint },
  ],
};
export const asSchema = (schema) => ({
  response_format: { type: "json_schema", json_schema: { name: "ticket", strict: true, schema } },
});
export const ticketTool = {
  type: "function",
  function: { name: "file_ticket", parameters: ticketSchema },
};

/** Steps of the simulator. */
export const good = { text: JSON.stringify(ticket) };
export const offSchema = { text: JSON.stringify({ ...ticket, priority: "urgent" }) };
export const times = (count, step) => Array(count).fill(step);

/** Short enough to wait for, and long enough for a good answer on a loaded machine. */
export const brief = "1500ms";

export const noncePattern = /<!--.*?-->/;

/** The SDK as a user has it, changed only in its base URL. */
export const clientOf = (proxy) => new OpenAI({ baseURL: `${proxy.url}/v1`, apiKey: "caller-key" });

/**
 * Makes one call, streamed or not, and gives `{ status, headers, reply, text, finish, chunks, error }`. The
 * reply of a stream is put together here, from the chunks that the SDK yields.
 */
export async function call(client, body, options) {
  const result = { chunks: [] };
  try {
    const { data, response } = await client.chat.completions.create(body, options).withResponse();
    Object.assign(result, { status: response.status, headers: response.headers });
    if (body.stream) for await (const chunk of data) result.chunks.push(chunk);
    else result.reply = data;
  } catch (error) {
    result.error = error;
    result.status ??= error.status;
    result.headers ??= error.headers;
  }
  const [choice] = result.reply?.choices ?? [joined(result.chunks)];
  const { content, tool_calls: calls } = choice.message;
  return { ...result, text: content, calls, finish: choice.finish_reason };
}

function joined(chunks) {
  const choice = { message: { content: "", tool_calls: [] } };
  for (const { delta, finish_reason } of chunks.flatMap((chunk) => chunk.choices)) {
    choice.message.content += delta.content ?? "";
    choice.finish_reason ??= finish_reason ?? undefined;
    for (const { index, id, function: part } of delta.tool_calls ?? []) {
      const whole = (choice.message.tool_calls[index] ??= { id, function: { name: "", arguments: "" } });
      whole.function.name += part?.name ?? "";
      whole.function.arguments += part?.arguments ?? "";
    }
  }
  return choice;
}

export const failuresOf = ({ headers }) => headers.get("x-backstop-failures")?.split(/, ?/) ?? [];

/** A 200 with this outcome, after these failures. */
export function assertOutcome(result, outcome, failures = []) {
  assert.ifError(result.error);
  assert.deepEqual([result.headers.get("x-backstop-outcome"), failuresOf(result)], [outcome, failures]);
}

export function assertTicket(result, outcome, failures) {
  assertOutcome(result, outcome, failures);
  assert.deepEqual(JSON.parse(result.text), ticket);
  assert.equal(result.finish, "stop");
}

/** An error with this status, after these failures. */
export function assertFailed(result, status, failures) {
  assert.ok(result.error instanceof OpenAI.APIError, `got ${result.error ?? result.text}`);
  assert.deepEqual([result.status, failuresOf(result)], [status, failures]);
  assert.equal(result.headers.get("x-backstop-outcome"), "failed");
}

/** A call that the simulator saw, in terms that fit both dialects. `turns` includes the system text. */
function digest(seen) {
  const { body, path } = seen;
  const textOf = (parts) => (typeof parts === "string" ? parts : parts?.map((part) => part.text).join(""));
  if (body.messages) {
    const { model, temperature, stream = false } = body;
    const turns = body.messages.map((message) => textOf(message.content));
    const limit = body.max_completion_tokens ?? body.max_tokens;
    return { ...seen, provider: "openai", model, temperature, stream, turns, limit };
  }
  const [, model, verb] = path.match(/models\/(.+):(\w+)/);
  const { temperature, maxOutputTokens: limit } = body.generationConfig ?? {};
  const turns = [body.systemInstruction ?? [], body.contents].flat().map((turn) => textOf(turn.parts));
  return { ...seen, provider: "gemini", model, temperature, stream: verb.startsWith("stream"), turns, limit };
}

/** How the prompt differs from the caller's: "", "+nonce", "+repair" or both. */
function changesIn({ turns }) {
  assert.deepEqual(
    turns.slice(0, 2).map((turn) => turn.replace(noncePattern, "").trim()),
    [instruction, complaint],
  );
  return (
    (turns.some((turn) => noncePattern.test(turn)) ? "+nonce" : "") + (turns.length > 2 ? "+repair" : "")
  );
}

/** Call it inside a `describe`. */
export function useChain() {
  let simulator;
  let chains = 0;
  before(async () => (simulator = await startSimulator()));
  after(() => simulator.stop());

  // `order` names the providers of the chain; `providers` and `config` are merged into the config.
  return async (t, { order = ["gemini", "openai"], policy, providers, config, ...steps } = {}) => {
    const models = { gemini: `flash-${++chains}`, openai: `mini-${chains}` };
    const script = (provider, list) => simulator.script(models[provider], list);
    await Promise.all(Object.keys(models).map((provider) => script(provider, steps[provider] ?? [good])));
    const configured = (name) => [name, { ...simulator.providers[name], ...providers?.[name] }];
    const proxy = await startBackstop(
      {
        threads: 1,
        providers: Object.fromEntries(order.map(configured)),
        defaults: { backoff: "5ms" },
        routes: { classify: { chain: order.map((name) => `${name}/${models[name]}`), ...policy } },
        ...config,
      },
      { t },
    );
    const client = clientOf(proxy);
    const chain = {
      ...{ proxy, client, models, script, simulator },
      ask: (body, options) => call(client, { model: "classify", ...question, ...body }, options),
      classify: (body, options) => chain.ask({ ...asSchema(ticketSchema), ...body }, options),
      /** Every call to the providers, in the order of the chain, once all have ended. */
      async sent() {
        const lists = await Promise.all(order.map((name) => simulator.settledCalls(models[name])));
        return lists.flat().map(digest);
      },
      /** The calls were these, such as "gemini+nonce", and each kept its model and temperature. */
      async assertSent(...expected) {
        const calls = await chain.sent();
        assert.deepEqual(
          calls.map((sent) => sent.provider + changesIn(sent)),
          expected,
        );
        for (const sent of calls) {
          assert.deepEqual([sent.model, sent.temperature], [models[sent.provider], question.temperature]);
          assert.notEqual(sent.fault, "refused", JSON.stringify(sent.body));
        }
        return calls;
      },
    };
    return chain;
  };
}

/** The SDK and a proxy in front of one mock provider (a type, or its settings), whose model is "p/m". */
export async function startDirect(t, provider, policy, handler) {
  const mock = await startMock(handler, { t });
  const settings = typeof provider === "string" ? { type: provider } : provider;
  const providers = { p: { ...settings, base_url: mock.url, api_key: "test-key" } };
  const config = { threads: 1, providers, defaults: { backoff: "5ms", ...policy }, retry_budget: 100 };
  const proxy = await startBackstop(config, { t });
  const client = clientOf(proxy);
  return {
    mock,
    proxy,
    ask: (body, options) => call(client, { model: "p/m", ...question, ...body }, options),
  };
}
