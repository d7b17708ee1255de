// One mock that speaks all five provider APIs, and refuses what the real ones refuse.
//
// `script(seen)` gets `{ api, stream, results, ... }`, and gives the answer: `{ thinking, text, calls }`, where a call
// is `{ name, args }`. With `status` it is an error instead. `fault` ("cut", "reset", "error", "junk" or
// "stall") breaks a stream after `faultAt` events, or else after its first text. `after` is a promise to wait for first.
import assert from "node:assert/strict";
import { sendJson, sse, startMock } from "../support/index.mjs";
import { anthropic, bedrock } from "./claude-apis.mjs";
import { gemini } from "./gemini-api.mjs";
import { chat, responses } from "./openai-apis.mjs";
import { pieces } from "./wire.mjs";

export const apis = { chat, responses, gemini, anthropic, bedrock };
export const apiNames = Object.keys(apis);

const models = {
  chat: "gpt-4.1-mini",
  responses: "gpt-5-mini",
  gemini: "gemini-3-flash",
  anthropic: "claude-sonnet-4-6",
  bedrock: "us.anthropic.claude-sonnet-4-6",
};

/** Routes named after each API, and after each pair of them, as in "gemini-then-chat". */
export function configFor(url) {
  const key = { api_key: "provider-key" };
  const target = (api) => `${api}/${models[api]}`;
  const pairs = apiNames.flatMap((a) => apiNames.filter((b) => b !== a).map((b) => [a, b]));
  return {
    providers: {
      chat: { type: "openai", api: "chat", base_url: `${url}/chat/v1`, ...key },
      responses: { type: "openai", api: "responses", base_url: `${url}/responses/v1`, ...key },
      gemini: { type: "gemini", base_url: `${url}/gemini`, ...key },
      anthropic: { type: "anthropic", base_url: `${url}/anthropic`, ...key },
      bedrock: { type: "bedrock", region: "us-east-1", base_url: `${url}/bedrock`, ...key },
    },
    defaults: { attempts: 2 },
    routes: Object.fromEntries(
      [...apiNames.map((api) => [api]), ...pairs].map((chain) => [
        chain.join("-then-"),
        { chain: chain.map(target) },
      ]),
    ),
  };
}

/** The API named `unchecked` takes any request. */
export async function startProviders({ unchecked } = {}) {
  const providers = await startMock(async (request, response) => {
    const name = request.url.split("/")[1];
    const api = apis[name];
    let seen;
    try {
      const stream = request.body.stream ?? request.url.includes(":stream");
      seen = { api: name, text: request.text, ...(name === unchecked ? { stream } : api.read(request)) };
    } catch (error) {
      providers.refused.push(`${name}: ${error.message} in ${request.text}`);
      return sendJson(response, { error: { message: "The request is not valid." } }, 400);
    }
    providers.seen.push(seen);
    const answer = { calls: [], request: request.body, ...providers.script(seen) };
    await answer.after;
    if (answer.status)
      return sendJson(response, { error: { message: answer.message ?? "Down." } }, answer.status);
    if (!seen.stream) return sendJson(response, api.whole(answer));

    response.writeHead(200, { "content-type": api.contentType ?? "text/event-stream" });
    const frame = api.frame ?? ((event) => sse(event, event.type));
    const frames = api.events(answer).map(frame);
    const afterFirstText = () => frames.findIndex((bytes) => bytes.includes(pieces(answer.text)[0])) + 1;
    if (answer.fault) frames.length = answer.faultAt ?? afterFirstText();
    for (const bytes of frames) response.write(bytes);
    if (answer.fault === "error") response.write(frame(api.error));
    if (answer.fault === "junk") response.write('data: {"an event that is not JSON\n\n');
    if (answer.fault === "reset") response.write("", () => response.destroy());
    else if (answer.fault !== "stall") response.end();
  });
  providers.refused = [];
  providers.seen = [];
  providers.play = (script) => {
    providers.script = script;
    providers.seen = [];
    providers.refused = [];
  };
  /** Runs `action`. A request that the mock refused is the better explanation of a failure. */
  providers.expectingValidRequests = (action) =>
    action().finally(() => assert.deepEqual(providers.refused, []));
  return providers;
}
