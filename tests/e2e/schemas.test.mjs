// Schemas through the real binary: what a provider is sent, and what the caller gets back.
import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import OpenAI from "openai";
import { zodResponseFormat } from "openai/helpers/zod";
import { z } from "zod";
import {
  chatChunk,
  chatCompletion,
  geminiReply,
  needsSharedData,
  sendJson,
  sendStream,
  sharedLines,
  startBackstop,
  startMock,
} from "./support/index.mjs";

const messages = [{ role: "user", content: "Go." }];
const responseFormat = (schema, strict) => ({
  type: "json_schema",
  json_schema: { name: "s", schema, strict },
});
const tools = (parameters, strict) => [{ type: "function", function: { name: "f", parameters, strict } }];
const halves = (text) => [text.slice(0, text.length / 2), text.slice(text.length / 2)];

const basket = {
  type: "object",
  properties: {
    title: { type: "string" },
    note: { type: "string" },
    prices: { type: "object", additionalProperties: { type: "number", exclusiveMinimum: 0 } },
  },
  required: ["title", "prices"],
};
const basketAsSent =
  '{"title":"T","note":null,"prices":[{"key":"tea","value":2.50},{"key":"bun","value":1e0}]}';
const basketRestored = '{"title":"T","prices":{"tea":2.50,"bun":1e0}}';

/** A provider that answers with `text`, in the dialect and the form that it was asked for. */
const saying = (text) => (request, response) => {
  if (request.url.includes("/messages")) {
    const usage = { input_tokens: 1, output_tokens: 1 };
    const content = [{ type: "text", text }];
    return sendJson(response, {
      id: "m",
      type: "message",
      role: "assistant",
      content,
      stop_reason: "end_turn",
      usage,
    });
  }
  if (request.url.includes("/models/")) return sendJson(response, geminiReply(text));
  if (!request.body.stream) return sendJson(response, chatCompletion(text));
  return sendStream(response, [
    ...halves(text).map((content) => chatChunk({ content })),
    chatChunk({}, "stop"),
    "[DONE]",
  ]);
};

const calling = (text) => (request, response) => {
  const call = (args) => ({
    index: 0,
    id: "call_1",
    type: "function",
    function: { name: "f", arguments: args },
  });
  if (request.body.stream) {
    const [first, second] = halves(text);
    const deltas = [call(first), { index: 0, function: { arguments: second } }];
    const chunks = deltas.map((delta) => chatChunk({ role: "assistant", tool_calls: [delta] }));
    return sendStream(response, [...chunks, chatChunk({}, "tool_calls"), "[DONE]"]);
  }
  const reply = chatCompletion(null, "tool_calls");
  reply.choices[0].message.tool_calls = [call(text)];
  return sendJson(response, reply);
};

describe("schemas", () => {
  let mock, proxy, client;
  before(async () => {
    mock = await startMock(saying("{}"));
    const provider = (type, path = "") => ({ type, base_url: mock.url + path, api_key: "test-key" });
    proxy = await startBackstop({
      providers: {
        openai: provider("openai", "/v1"),
        gemini: provider("gemini"),
        anthropic: provider("anthropic"),
      },
    });
    client = new OpenAI({ baseURL: `${proxy.url}/v1`, apiKey: "unused", maxRetries: 0 });
  });
  after(async () => {
    await proxy.stop();
    await mock.stop();
  });

  const provide = (handler) => Object.assign(mock, { handler, requests: [] });
  const chat = (model, fields, headers) =>
    proxy.post("/v1/chat/completions", { model, messages, ...fields }, { headers });
  const contentOf = async (reply) => {
    const body = await reply.json();
    assert.equal(reply.status, 200, JSON.stringify(body));
    return body.choices[0].message.content;
  };
  const messageOf = async (request, stream) => {
    if (!stream) return (await client.chat.completions.create(request)).choices[0].message;
    const whole = { content: "", tool_calls: [{ function: { arguments: "" } }] };
    for await (const { choices } of await client.chat.completions.create({ ...request, stream })) {
      whole.content += choices[0]?.delta.content ?? "";
      whole.tool_calls[0].function.arguments += choices[0]?.delta.tool_calls?.[0].function.arguments ?? "";
    }
    return whole;
  };

  for (const stream of [false, true]) {
    test(`a reshaped response is restored as the model spelled it (stream: ${stream})`, async () => {
      provide(saying(basketAsSent));
      const request = { model: "openai/m", messages, response_format: responseFormat(basket, true) };
      assert.equal((await messageOf(request, stream)).content, basketRestored);
      const { schema, strict } = mock.requests[0].body.response_format.json_schema;
      assert.deepEqual(
        [strict, schema.required, schema.properties.prices.type],
        [true, ["title", "note", "prices"], "array"],
      );
    });

    test(`a reshaped tool call is restored (stream: ${stream})`, async () => {
      provide(calling(basketAsSent));
      const message = await messageOf({ model: "openai/m", messages, tools: tools(basket, true) }, stream);
      assert.equal(message.tool_calls[0].function.arguments, basketRestored);
      assert.equal(mock.requests[0].body.tools[0].function.parameters.additionalProperties, false);
    });
  }

  test("a reshaped response is restored even where streams are not held, or validation is off", async () => {
    provide(saying(basketAsSent));
    const response_format = responseFormat(basket, true);
    assert.equal(
      await contentOf(await chat("openai/m", { response_format }, { "x-backstop-validate": "false" })),
      basketRestored,
    );
    const headers = { "x-backstop-hold": "never" };
    const events = await client.chat.completions.create(
      { model: "openai/m", messages, response_format, stream: true },
      { headers },
    );
    let text = "";
    for await (const { choices } of events) text += choices[0]?.delta.content ?? "";
    assert.equal(text, basketRestored);
  });

  test("a schema that its own provider takes is sent as it is", async () => {
    const zod = zodResponseFormat(z.object({ b: z.email().nullable(), a: z.array(z.int().min(1)) }), "s");
    for (const [response_format, text] of [
      [zod, '{"b":null,"a":[1]}'],
      [responseFormat(basket), basketRestored],
    ]) {
      provide(saying(text));
      assert.equal(await contentOf(await chat("openai/m", { response_format })), text);
      assert.equal(JSON.stringify(mock.requests[0].body.response_format), JSON.stringify(response_format));
    }
  });

  test("what Zod generates reaches each provider, and a reply is held to it", async () => {
    const Task = z.object({
      title: z.string().max(5),
      due: z.iso.datetime().optional(),
      at: z.tuple([z.number(), z.string()]),
      owner: z.discriminatedUnion("kind", [
        z.object({ kind: z.literal("team") }),
        z.object({ kind: z.literal("one"), mail: z.email() }),
      ]),
      get parts() {
        return z.array(Task);
      },
    });
    const leaf = { title: "b", at: [2, "y"], owner: { kind: "team" }, parts: [] };
    const good = {
      ...leaf,
      due: "2030-01-31T10:00:00Z",
      owner: { kind: "one", mail: "a@example.com" },
      parts: [leaf],
    };
    const bad = { ...good, parts: [{ ...leaf, title: "too long" }] };
    assert.deepEqual(
      [good, bad].map((value) => Task.safeParse(value).success),
      [true, false],
    );
    for (const model of ["openai/m", "gemini/m", "anthropic/m"]) {
      provide((request, response) =>
        saying(JSON.stringify(request.index === 0 ? bad : good))(request, response),
      );
      const reply = await chat(model, { response_format: responseFormat(z.toJSONSchema(Task), true) });
      assert.deepEqual(JSON.parse(await contentOf(reply)), good);
      assert.equal(reply.headers.get("x-backstop-outcome"), "repaired");
      assert.match(
        mock.requests[1].text,
        /\$\.parts\[0\]\.title.{1,10}expected at most 5 characters, found 8/,
      );
    }
  });

  test("bounds that Anthropic refuses are enforced here, for its own callers too", async () => {
    provide(saying('{"stars":9}'));
    const schema = {
      type: "object",
      properties: { stars: { type: "integer", maximum: 5 } },
      required: ["stars"],
    };
    const output_config = { format: { type: "json_schema", schema } };
    const reply = await proxy.post("/v1/messages", {
      model: "anthropic/m",
      max_tokens: 50,
      messages,
      output_config,
    });
    assert.equal(reply.status, 422);
    const sent = mock.requests[0].body.output_config.format.schema;
    assert.deepEqual(sent.properties.stars, {
      type: "integer",
      description: "Expected: a value of at most 5.",
    });
  });

  test("a typed schema from a Gemini caller reaches OpenAI in its order", async () => {
    provide(saying('{"value":[{"b":2,"a":null}]}'));
    const properties = { a: { type: "STRING" }, b: { type: "INTEGER", enum: ["1", "2"] } };
    const items = { type: "OBJECT", properties, required: ["b"], propertyOrdering: ["b", "a"] };
    const reply = await proxy.post("/v1beta/models/openai/m:generateContent", {
      contents: [{ role: "user", parts: [{ text: "Go." }] }],
      generationConfig: {
        responseMimeType: "application/json",
        responseSchema: { type: "ARRAY", maxItems: "3", items },
      },
    });
    assert.equal((await reply.json()).candidates[0].content.parts[0].text, '[{"b":2}]');
    const { value } = mock.requests[0].body.response_format.json_schema.schema.properties;
    assert.deepEqual([value.maxItems, Object.keys(value.items.properties)], [3, ["b", "a"]]);
  });

  test("a rejected schema goes down the ladder at no cost, and the rung is remembered per schema and model", async () => {
    const form = ({ body: { generationConfig: config } }) =>
      config.responseJsonSchema ? "json" : config.responseSchema ? "typed" : "prompt";
    provide((request, response) => {
      if (form(request) === "prompt") return saying(basketRestored)(request, response);
      const message = "The specified schema produces a constraint that has too many states for serving.";
      return sendJson(response, { error: { code: 400, status: "INVALID_ARGUMENT", message } }, 400);
    });
    const forms = async (model, schema) => {
      mock.requests = [];
      const reply = await chat(
        model,
        { response_format: responseFormat(schema) },
        { "x-backstop-attempts": "1" },
      );
      assert.equal(await contentOf(reply), basketRestored);
      return mock.requests.map(form);
    };
    const ladder = ["json", "typed", "prompt"];
    assert.deepEqual(await forms("gemini/picky", basket), ladder);
    assert.match(mock.requests[2].text, /exclusiveMinimum/);
    assert.deepEqual(await forms("gemini/picky", basket), ["prompt"]);
    assert.deepEqual(await forms("gemini/other", basket), ladder);
    assert.deepEqual(await forms("gemini/picky", { ...basket, title: "Another" }), ladder);
  });

  test("a tool's ladder ends in a plain schema", async () => {
    provide((request, response) => {
      if (!request.body.tools[0].function.strict) return calling(basketRestored)(request, response);
      return sendJson(
        response,
        { error: { message: "Invalid schema for function 'f': no.", type: "invalid_request_error" } },
        400,
      );
    });
    const message = await messageOf({ model: "openai/picky", messages, tools: tools(basket, true) });
    assert.equal(message.tool_calls[0].function.arguments, basketRestored);
    assert.equal(mock.requests.length, 2);
  });

  test("a response schema that cannot be enforced is refused, and its reference is not fetched", async () => {
    provide(saying("{}"));
    const response_format = responseFormat({
      type: "object",
      properties: { a: { $ref: `${mock.url}/a.json` } },
    });
    const reply = await chat("openai/m", { response_format });
    assert.equal(reply.status, 400);
    assert.match(
      (await reply.json()).error.message,
      /"\$ref".*#\/properties\/a.*copy that schema into \$defs.*x-backstop-validate/,
    );
    assert.equal(mock.requests.length, 0);
    assert.equal(
      await contentOf(await chat("openai/m", { response_format }, { "x-backstop-validate": "false" })),
      "{}",
    );
    assert.equal(mock.requests.length, 1);
  });

  test("in a tool's schema the keyword is listed, and the rest is enforced", async () => {
    provide((request, response) =>
      calling(request.index === 0 ? '{"a":1,"n":"x"}' : '{"a":1,"n":2}')(request, response),
    );
    const properties = { a: { $ref: `${mock.url}/a.json` }, b: { pattern: "(" }, n: { type: "integer" } };
    const reply = await chat("openai/m", { tools: tools({ type: "object", properties }) });
    assert.equal(reply.headers.get("x-backstop-unchecked"), "$ref,pattern");
    assert.equal((await reply.json()).choices[0].message.tool_calls[0].function.arguments, '{"a":1,"n":2}');
    assert.deepEqual(
      mock.requests.map(({ method }) => method),
      ["POST", "POST"],
    );
  });

  test("hostile schemas are answered, and the process lives", async () => {
    provide(saying(JSON.stringify(`${"a".repeat(60)}!`)));
    const link = (i) => ({ $ref: `#/$defs/d${i}` });
    const $defs = Object.fromEntries(
      Array.from({ length: 50 }, (_, i) => [`d${i}`, { anyOf: [link(i + 1), link(i + 1)] }]),
    );
    const deep = `${'{"items":'.repeat(10_000)}{}${"}".repeat(10_000)}`;
    for (const [schema, status] of [
      ['{"$ref":"#"}', 400],
      [deep, 400],
      [JSON.stringify({ ...link(0), $defs: { ...$defs, d50: { type: "null" } } }), 422],
      ['{"pattern":"^(a+)+$"}', 422],
    ]) {
      const body = JSON.stringify({ model: "gemini/m", messages, response_format: responseFormat("SCHEMA") });
      const reply = await proxy.post(
        "/v1/chat/completions",
        body.replace('"SCHEMA"', () => schema),
        { headers: { "x-backstop-attempts": "1" } },
      );
      assert.equal(reply.status, status, await reply.text());
    }
  });

  test(
    "of real schemas, each valid instance is delivered unchanged and no invalid one is",
    needsSharedData,
    async () => {
      const cases = sharedLines("schemas.jsonl").flatMap(({ id, schema, valid = [], invalid = [] }) => [
        ...valid.map((value) => ({ id, schema, text: JSON.stringify(value), status: 200 })),
        ...invalid.map((value) => ({ id, schema, text: JSON.stringify(value), status: 422 })),
      ]);
      provide((request, response) => {
        mock.requests.length = 0;
        return saying(cases[/case (\d+) of/.exec(request.text)[1]].text)(request, response);
      });
      const wrong = [];
      const pending = cases.entries();
      const worker = async () => {
        for (const [index, { id, schema, text, status }] of pending) {
          const fields = {
            messages: [{ role: "user", content: `case ${index} of many` }],
            response_format: responseFormat(schema),
          };
          const reply = await chat("gemini/real", fields, { "x-backstop-attempts": "1" });
          const content = (await reply.json()).choices?.[0].message.content;
          const unquoted = content !== text && content?.replaceAll('"', "") === text.replaceAll('"', "");
          if (status === 422 && unquoted) continue;
          if (reply.status !== status || (status === 200 && content !== text))
            wrong.push([id, reply.status, text.slice(0, 200)]);
        }
      };
      await Promise.all([worker(), worker(), worker(), worker()]);
      assert.deepEqual(wrong, []);
    },
  );
});
