// Replies whose own bytes would mislead an SDK, and which Backstop therefore writes anew.
import assert from "node:assert/strict";
import { test } from "node:test";
import Anthropic from "@anthropic-ai/sdk";
import { GoogleGenAI } from "@google/genai";
import OpenAI from "openai";
import { apis, configFor } from "./sdks/providers.mjs";
import { eventsOf } from "./sdks/read-reply.mjs";
import {
  beginStream,
  chatChunk,
  chatCompletion,
  sendJson,
  sendStream,
  sse,
  startBackstop,
  startMock,
} from "./support/index.mjs";

const parameters = { type: "object", properties: { sku: { type: "string" } }, required: ["sku"] };
const tools = [{ type: "function", function: { name: "stock", parameters } }];
const messages = [{ role: "user", content: "What is in stock?" }];
const markup = '<tool_call>\n{"name": "stock", "arguments": {"sku": "A"}}\n</tool_call>';
const usage = { prompt_tokens: 3, completion_tokens: 2, total_tokens: 5, cost: 0.25 };

async function start(t, handler, defaults = {}) {
  const mock = await startMock(handler, { t });
  const config = configFor(mock.url);
  config.providers.chat.vendor = "openai";
  const proxy = await startBackstop({ ...config, defaults }, { t });
  return { proxy, openai: new OpenAI({ baseURL: `${proxy.url}/v1`, apiKey: "none" }) };
}

/** Answers with `answer`, in the API that the path names. */
const streaming = (answer) => (request, response) => {
  const api = apis[request.url.split("/")[1]];
  const frame = api.frame ?? ((event) => sse(event, event.type));
  response.writeHead(200, { "content-type": "text/event-stream" });
  response.end(
    api
      .events({ calls: [], ...answer })
      .map(frame)
      .join(""),
  );
};

test("a call that is written as text after live text reaches each SDK as a call", async (t) => {
  const { proxy, openai } = await start(t, streaming({ thinking: "Look.", text: `One moment.\n${markup}` }));
  const anthropic = new Anthropic({ baseURL: proxy.url, apiKey: "none" });
  const google = new GoogleGenAI({ apiKey: "none", httpOptions: { baseUrl: proxy.url } });
  const expected = ["One moment.", "stock", { sku: "A" }];
  for (const model of ["chat", "responses", "anthropic", "gemini"]) {
    const message = await openai.chat.completions.stream({ model, messages, tools }).finalMessage();
    const { name, arguments: args } = message.tool_calls[0].function;
    assert.deepEqual([message.content.trim(), name, JSON.parse(args)], expected, model);

    const { output } = await openai.responses
      .stream({ model, input: messages, tools: [{ type: "function", name: "stock", parameters }] })
      .finalResponse();
    const [said, call] = output.filter((item) => item.type !== "reasoning");
    assert.deepEqual([said.content[0].text.trim(), call.name, JSON.parse(call.arguments)], expected, model);

    const { content, stop_reason } = await anthropic.messages
      .stream({ model, messages, max_tokens: 99, tools: [{ name: "stock", input_schema: parameters }] })
      .finalMessage();
    const [text, use] = content.filter((block) => block.type !== "thinking");
    assert.deepEqual([text.text.trim(), use.name, use.input, stop_reason], [...expected, "tool_use"], model);

    const config = { tools: [{ functionDeclarations: [{ name: "stock", parameters }] }] };
    const parts = [];
    for await (const chunk of await google.models.generateContentStream({
      model,
      contents: "Stock?",
      config,
    })) {
      parts.push(...chunk.candidates[0].content.parts.filter((part) => !part.thought));
    }
    const { functionCall } = parts.find((part) => part.functionCall);
    const prose = parts.map((part) => part.text ?? "").join("");
    assert.deepEqual([prose.trim(), functionCall.name, functionCall.args], expected, model);
  }
});

test("a Responses stream that is taken over keeps its ids and its numbering", async (t) => {
  const { proxy } = await start(t, streaming({ thinking: "Look.", text: `One moment.\n${markup}` }));
  const request = {
    model: "responses",
    input: "Stock?",
    stream: true,
    tools: [{ type: "function", name: "stock", parameters }],
  };
  const events = eventsOf(await (await proxy.post("/v1/responses", request)).text());
  assert.deepEqual(
    events.map((event) => event.sequence_number),
    [...events.keys()],
  );
  const items = (step) => events.filter((event) => event.type === `response.output_item.${step}`);
  const places = (step) => items(step).map((event) => [event.output_index, event.item.id]);
  assert.deepEqual(places("done"), places("added"));
  assert.deepEqual(
    events.at(-1).response.output,
    items("done").map((event) => event.item),
  );
  assert.equal(events.at(-1).response.id, events[0].response.id);
});

test("a rewritten reply keeps what the provider said beside its content", async (t) => {
  const signature = { type: "reasoning.encrypted", data: "signed" };
  const call = { type: "function", function: { name: "stock", arguments: '{"sku":"A"}' } };
  const { openai } = await start(t, (request, response) => {
    if (request.body.stream) {
      const delta = {
        role: "assistant",
        tool_calls: [{ index: 0, ...call }],
        reasoning_details: [signature],
      };
      return sendStream(response, [chatChunk(delta), { ...chatChunk({}, "tool_calls"), usage }, "[DONE]"]);
    }
    const reply = { ...chatCompletion(markup), usage, provider: "Somewhere" };
    reply.choices[0].message.reasoning_details = [signature];
    sendJson(response, reply);
  });
  const request = { model: "chat", messages, tools };
  const whole = await openai.chat.completions.create(request);
  const streamed = await openai.chat.completions
    .stream({ ...request, stream_options: { include_usage: true } })
    .finalChatCompletion();
  assert.equal(whole.provider, "Somewhere");
  for (const reply of [whole, streamed]) {
    const { message, finish_reason } = reply.choices[0];
    assert.deepEqual(
      [reply.usage, message.reasoning_details, finish_reason],
      [usage, [signature], "tool_calls"],
    );
    assert.match(message.tool_calls[0].id, /^call_/);
    assert.ok(!message.content);
  }
});

test("the caller gets no usage event that it did not ask for", async (t) => {
  const { proxy } = await start(t, (request, response) => {
    const last = request.body.stream_options?.include_usage ? [{ ...chatChunk({}), choices: [], usage }] : [];
    return sendStream(response, [chatChunk({ content: "Hi" }), chatChunk({}, "stop"), ...last, "[DONE]"]);
  });
  for (const include_usage of [false, true]) {
    const request = {
      model: "chat",
      messages,
      stream: true,
      ...(include_usage && { stream_options: { include_usage } }),
    };
    const events = eventsOf(await (await proxy.post("/v1/chat/completions", request)).text());
    assert.equal(
      events.some((event) => event.usage),
      include_usage,
    );
  }
});

test("a refusal to repair a call reaches the caller after the text", async (t) => {
  const badCall = { index: 0, id: "c1", type: "function", function: { name: "stock", arguments: "{]" } };
  const { openai } = await start(t, (request, response) => {
    const deltas =
      request.body.messages.length > 1
        ? [{ refusal: "I will not." }]
        : [
            { role: "assistant", content: "One " },
            { content: "moment.", tool_calls: [badCall] },
          ];
    return sendStream(response, [
      ...deltas.map((delta) => chatChunk(delta)),
      chatChunk({}, "stop"),
      "[DONE]",
    ]);
  });
  const message = await openai.chat.completions.stream({ model: "chat", messages, tools }).finalMessage();
  assert.deepEqual(
    [message.content, message.refusal, message.tool_calls],
    ["One moment.", "I will not.", undefined],
  );
});

test("with hold: never, an answer in the caller's own shape arrives unchanged, or else as an error", async (t) => {
  let content;
  const answer = (_, response) =>
    sendStream(response, [chatChunk({ content }), chatChunk({}, "stop"), "[DONE]"]);
  const { proxy } = await start(t, answer, { hold: "never" });
  const responseJsonSchema = {
    type: "object",
    required: ["any", "tags"],
    properties: { any: {}, tags: { type: "object", additionalProperties: { type: "string" } } },
  };
  const google = new GoogleGenAI({ apiKey: "none", httpOptions: { baseUrl: proxy.url } });
  const config = { responseMimeType: "application/json", responseJsonSchema };
  const read = async () => {
    let text = "";
    for await (const chunk of await google.models.generateContentStream({
      model: "chat",
      contents: "List.",
      config,
    }))
      text += chunk.text ?? "";
    return text;
  };
  content = '{"any":[1],"tags":{"a":"b"}}';
  assert.equal(await read(), content);
  // In the shape that was sent, this string would stand for an array. Only the tags show that it does not.
  content = '{"any":"[1]","tags":{"a":"b"}}';
  await assert.rejects(read());
});

test("with hold: never, an object streams in the caller's shape from a target that needed another", async (t) => {
  let finish;
  const { proxy } = await start(
    t,
    (_, response) => {
      beginStream(response, [chatChunk({ content: '{"items":[{"name":"first","note":null},' })]);
      const rest = [chatChunk({ content: '{"name":"last","note":"x"}]}' }, "stop"), "[DONE]"];
      finish = () => response.end(rest.map((event) => sse(event)).join(""));
    },
    { hold: "never" },
  );
  const item = {
    type: "object",
    required: ["name"],
    properties: { name: { type: "string" }, note: { type: "string" } },
  };
  const responseJsonSchema = {
    type: "object",
    required: ["items"],
    properties: { items: { type: "array", items: item } },
  };
  const google = new GoogleGenAI({ apiKey: "none", httpOptions: { baseUrl: proxy.url } });
  const config = { responseMimeType: "application/json", responseJsonSchema };
  let text = "";
  for await (const chunk of await google.models.generateContentStream({
    model: "chat",
    contents: "List.",
    config,
  })) {
    // The provider goes on only once the first item has arrived.
    if (!text.includes("first") && (text + chunk.text).includes("first")) finish();
    text += chunk.text ?? "";
  }
  assert.deepEqual(JSON.parse(text), { items: [{ name: "first" }, { name: "last", note: "x" }] });
});

test("a stop sequence that the target does not take ends live text, and none of it is sent", async (t) => {
  const { openai } = await start(t, streaming({ text: "One, two. THE END Three." }));
  const request = { model: "responses", messages, stop: ["THE END"] };
  const { choices } = await openai.chat.completions.stream(request).finalChatCompletion();
  assert.deepEqual([choices[0].message.content, choices[0].finish_reason], ["One, two. ", "stop"]);
});

test("a repaired call does not carry the id of an item whose reasoning the caller lacks", async (t) => {
  const answers = [{ sku: 7 }, { sku: "A" }].map((args) => ({
    ...{ thinking: "Look.", text: "One moment." },
    calls: [{ name: "stock", args }],
  }));
  const { openai } = await start(t, (request, response) => streaming(answers.shift())(request, response));
  const tool = {
    type: "function",
    name: "stock",
    strict: true,
    parameters: { ...parameters, additionalProperties: false },
  };
  const { output } = await openai.responses
    .stream({ model: "responses", input: "Stock?", tools: [tool] })
    .finalResponse();
  assert.deepEqual(
    output.map((item) => item.type),
    ["reasoning", "message", "function_call"],
  );
  assert.equal(output[2].arguments, '{"sku":"A"}');
  assert.match(output[2].id, /^fc_bs/);
});

test("Codex is told of an overflow in the event on which it compacts", async (t) => {
  const error = { type: "invalid_request_error", message: "prompt is too long: 9000 tokens > 8192 maximum" };
  const { proxy } = await start(t, (_, response) => sendJson(response, { type: "error", error }, 400));
  const request = { model: "anthropic", input: "Stock?", stream: true };
  const reply = await proxy.post("/v1/responses", request, {
    headers: { "user-agent": "codex_exec/0.177.4" },
  });
  const last = eventsOf(await reply.text()).at(-1);
  assert.deepEqual([last.type, last.response.error.code], ["response.failed", "context_length_exceeded"]);
});
