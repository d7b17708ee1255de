// What the tests of operations share: a provider that acts by model name, and short ways to call and to look.
import assert from "node:assert/strict";
import { accessSync, constants } from "node:fs";
import { delimiter, join } from "node:path";
import { chatChunk, chatCompletion, sendJson, sendStream, startMock } from "./mock.mjs";

/** Answers in the form that was asked for. */
export const answer = (text) => (request, response) =>
  request.body?.stream
    ? sendStream(response, [chatChunk({ role: "assistant", content: text }), chatChunk({}, "stop"), "[DONE]"])
    : sendJson(response, chatCompletion(text));
export const refuse = (status, message, headers) => (request, response) =>
  sendJson(response, { error: { message: message ?? "It did not work." } }, status, headers);
export const hang = () => {};

/** Each call takes the next handler, and the last one stays. */
export function inTurn(...handlers) {
  return (request, response) => (handlers.length > 1 ? handlers.shift() : handlers[0])(request, response);
}

/** An OpenAI provider whose `models` are handlers. Any other model answers with its own name. */
export async function startModels(models, options) {
  const mock = await startMock((request, response) => {
    const model = request.body?.model;
    return (Object.hasOwn(models, model) ? models[model] : answer(model))(request, response);
  }, options);
  return Object.assign(mock, {
    models,
    provider: { type: "openai", base_url: `${mock.url}/v1`, api_key: "provider-test-key" },
    callsTo: (model) => mock.requests.filter((request) => request.body?.model === model),
  });
}

export const levelFormat = {
  response_format: {
    type: "json_schema",
    json_schema: {
      name: "level",
      schema: {
        type: "object",
        properties: { level: { enum: ["low", "high"] } },
        required: ["level"],
        additionalProperties: false,
      },
    },
  },
};

let questions = 0;

/** One chat call, read to its end. Each is a different request, unless `fields`, which go into the body, say so. */
export async function ask(proxy, model, { headers, signal, ...fields } = {}) {
  const body = { model, messages: [{ role: "user", content: `Hello ${++questions}` }], ...fields };
  const reply = await proxy.post("/v1/chat/completions", body, { headers, signal });
  const text = await reply.text();
  const isJson = reply.headers.get("content-type")?.includes("json");
  return {
    status: reply.status,
    headers: reply.headers,
    text,
    content: isJson ? JSON.parse(text).choices?.[0].message.content : undefined,
    outcome: reply.headers.get("x-backstop-outcome"),
    attempts: Number(reply.headers.get("x-backstop-attempts")),
  };
}

/** The results of `count` runs of `call`, `width` at a time. */
export async function many(count, width, call) {
  const results = [];
  let next = 0;
  const work = async () => {
    while (next < count) results.push(await call(next++));
  };
  await Promise.all(Array.from({ length: width }, work));
  return results;
}

export async function statsOf(proxy, headers) {
  const reply = await fetch(`${proxy.url}/stats`, { headers });
  assert.equal(reply.status, 200);
  return reply.json();
}

export async function statusOf(url, options) {
  const reply = await fetch(url, options);
  await reply.arrayBuffer();
  return reply.status;
}

/** The path of a program on PATH, or undefined. */
export function findProgram(name) {
  return process.env.PATH.split(delimiter)
    .map((folder) => join(folder, name))
    .find((path) => {
      try {
        accessSync(path, constants.X_OK);
        return true;
      } catch {
        return false;
      }
    });
}
