// A provider that answers each chat request with the text of its last message, and what tests of the
// transport need around it.
//
//   const { proxy, mock } = await startEcho(t, { limits: { body: "1KB" } });
//   assert.equal(await say(proxy, "Hello"), "Hello");
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { binary, startBackstop } from "./backstop.mjs";
import { chatChunk, chatCompletion, sendJson, sendStream, startMock } from "./mock.mjs";

export const chatPath = "/v1/chat/completions";

export const chatBody = (content, more = {}) =>
  JSON.stringify({ model: "p/m", messages: [{ role: "user", content }], ...more });

export function echo({ body }, response) {
  const { content } = body.messages.at(-1);
  if (!body.stream) return sendJson(response, chatCompletion(content));
  return sendStream(response, [chatChunk({ role: "assistant", content }), chatChunk({}, "stop"), "[DONE]"]);
}

/** The answer in the body of a chat reply, streamed or not. */
export function answerIn(text) {
  if (text.startsWith("{")) return JSON.parse(text).choices?.[0].message.content ?? assert.fail(text);
  assert.ok(text.endsWith("data: [DONE]\n\n"), `the stream is not finished: ${text.slice(-300)}`);
  const events = [...text.matchAll(/^data: (\{.*)$/gm)].map(([, data]) => JSON.parse(data));
  return events.map((event) => event.choices[0]?.delta.content ?? "").join("");
}

export const say = async (proxy, content, more) =>
  answerIn(await (await proxy.post(chatPath, chatBody(content, more))).text());

export async function startEcho(t, config = {}, options = {}) {
  const mock = await startMock(echo, { t, host: options.host });
  const providers = { p: { type: "openai", base_url: `${mock.url}/v1`, api_key: "provider-key" } };
  const proxy = await startBackstop({ threads: 2, providers, ...config }, { t, ...options });
  return { mock, proxy };
}

/** Sanitizers reserve terabytes of addresses and hold on to freed memory, so memory cannot be judged. */
export const hasSanitizer = () => /__[at]san_init/.test(readFileSync(binary, "latin1"));

export const descriptorsOf = ({ pid }) => readdirSync(`/proc/${pid}/fd`).length;

/** Resident memory, now or at its peak. */
export function megabytesOf({ pid }, { peak = false } = {}) {
  const status = readFileSync(`/proc/${pid}/status`, "utf8");
  return Number((peak ? /VmHWM:\s*(\d+)/ : /VmRSS:\s*(\d+)/).exec(status)[1]) / 1024;
}
