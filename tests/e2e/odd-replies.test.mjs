// Replies that a host got slightly wrong reach each official SDK in the standard form of its dialect.
import assert from "node:assert/strict";
import { after, before, describe, it } from "node:test";
import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";
import { chatChunk, sendJson, sendStream, startBackstop, startMock } from "./support/index.mjs";

const parameters = { type: "object", properties: { city: { type: "string" } }, required: ["city"] };
const messages = [{ role: "user", content: "Weather?" }];
const markup = '<tool_call>\n{"name": "weather", "arguments": {"city": "Oslo"}}\n</tool_call>';
const inPieces = (field, text) => text.match(/[^]{1,5}/g).map((piece) => ({ [field]: piece }));
const callOf = (id, text) => ({
  index: 0,
  id,
  type: "function",
  function: { name: "weather", arguments: text },
});
const inCity = (city) => JSON.stringify({ city });

// What the host says, whole and as deltas, and what the caller must end up with.
const cases = {
  "a call written as text": {
    message: { content: `One moment.${markup}` },
    deltas: inPieces("content", `One moment.${markup}`),
    expected: { text: "One moment.", cities: ["Oslo"] },
  },
  "talk of such a call": {
    message: { content: "It writes `<tool_call>` and then weather." },
    deltas: inPieces("content", "It writes `<tool_call>` and then weather."),
    expected: { text: "It writes `<tool_call>` and then weather.", cities: [] },
  },
  "an answer in the reasoning field, with a finish reason of the host's own": {
    message: { content: "", reasoning_content: "It is sunny." },
    deltas: inPieces("reasoning_content", "It is sunny."),
    finish: "eos",
    expected: { text: "It is sunny.", cities: [] },
  },
  "two calls with one index and one id": {
    message: { tool_calls: [callOf("a", inCity("Oslo")), callOf("a", inCity("Bern"))] },
    deltas: ["Oslo", "Bern"].map((city) => ({ tool_calls: [callOf("a", inCity(city))] })),
    expected: { text: "", cities: ["Oslo", "Bern"] },
  },
  "arguments that are said again": {
    message: { tool_calls: [callOf("a", inCity("Oslo").repeat(2))] },
    deltas: [3, 10, 99].map((size) => ({ tool_calls: [callOf("a", inCity("Oslo").slice(0, size))] })),
    expected: { text: "", cities: ["Oslo"] },
  },
};

// Each gives the text, and the calls as [id, arguments].
const callers = {
  async chat(url, model, stream) {
    const { completions } = new OpenAI({ baseURL: `${url}/v1`, apiKey: "k" }).chat;
    const body = {
      model,
      messages,
      tools: [{ type: "function", function: { name: "weather", parameters } }],
    };
    const reply = await (stream ? completions.stream(body).finalChatCompletion() : completions.create(body));
    const [{ message, finish_reason }] = reply.choices;
    const calls = message.tool_calls ?? [];
    assert.equal(finish_reason, calls.length > 0 ? "tool_calls" : "stop");
    return [message.content ?? "", calls.map((call) => [call.id, JSON.parse(call.function.arguments)])];
  },
  async responses(url, model, stream) {
    const { responses } = new OpenAI({ baseURL: `${url}/v1`, apiKey: "k" });
    const body = {
      model,
      input: messages,
      tools: [{ type: "function", name: "weather", parameters, strict: false }],
    };
    const { output } = await (stream ? responses.stream(body).finalResponse() : responses.create(body));
    const ofType = (type) => output.filter((item) => item.type === type);
    return [
      ofType("message")
        .flatMap((item) => item.content.map((part) => part.text))
        .join(""),
      ofType("function_call").map((call) => [call.call_id, JSON.parse(call.arguments)]),
    ];
  },
  async anthropic(url, model, stream) {
    const client = new Anthropic({ baseURL: url, apiKey: "k" }).messages;
    const body = { model, messages, max_tokens: 99, tools: [{ name: "weather", input_schema: parameters }] };
    const { content } = await (stream ? client.stream(body).finalMessage() : client.create(body));
    const calls = content.filter((block) => block.type === "tool_use");
    return [content.map((block) => block.text ?? "").join(""), calls.map((call) => [call.id, call.input])];
  },
};

describe("a host's odd reply", () => {
  const played = Object.values(cases);
  let host, proxy;
  before(async () => {
    host = await startMock(({ body }, response) => {
      const { message, deltas, finish = "stop" } = played[Number(body.model)];
      if (!body.stream) {
        const choice = { index: 0, message: { role: "assistant", ...message }, finish_reason: finish };
        return sendJson(response, { id: "c", object: "chat.completion", choices: [choice] });
      }
      const chunks = [{ role: "assistant" }, ...deltas].map((delta) => chatChunk(delta));
      return sendStream(response, [...chunks, chatChunk({}, finish), "[DONE]"]);
    });
    proxy = await startBackstop({ providers: { host: { type: "vllm", base_url: `${host.url}/v1` } } });
  });
  after(() => Promise.all([proxy?.stop(), host?.stop()]));

  for (const [index, [name, { expected }]] of Object.entries(cases).entries()) {
    it(`with ${name} costs one call`, async () => {
      for (const [caller, ask] of Object.entries(callers)) {
        for (const stream of [false, true]) {
          const label = `${caller}, stream ${stream}`;
          const earlier = host.requests.length;
          const [text, calls] = await ask(proxy.url, `host/${index}`, stream);
          assert.deepEqual(
            { label, text, cities: calls.map(([, { city }]) => city) },
            { label, ...expected },
          );
          assert.equal(new Set(calls.map(([id]) => id).filter(Boolean)).size, calls.length, label);
          assert.equal(host.requests.length, earlier + 1, label);
        }
      }
    });
  }
});
