// Against a real server: llama.cpp with a tiny model of random weights. scripts/test-llama sets it up.
import assert from "node:assert/strict";
import { after, before, describe, it } from "node:test";
import { z } from "zod";
import { llamaHome, startLlama } from "./model/server.mjs";
import {
  asSchema,
  assertFailed,
  assertOutcome,
  call,
  clientOf,
  question,
  ticketSchema,
  times,
} from "./support/chain.mjs";
import { startBackstop, waitFor } from "./support/index.mjs";

const noteSchema = { type: "object", properties: { note: { type: "string" } }, required: ["note"] };

describe("llama.cpp", { skip: !llamaHome && "optional: run scripts/test-llama" }, () => {
  let server, url, proxy;
  const ask = (body) =>
    call(clientOf(proxy), { model: "tiny", ...question, seed: 1, temperature: 1, ...body });
  // Hot enough never to repeat itself.
  const rambling = { temperature: 1000, top_k: 40, top_p: 1, min_p: 0 };

  before(async () => {
    server = await startLlama("tiny.gguf", "--parallel 1 --ctx-size 32768 --chat-template chatml");
    url = server.url;
    proxy = await startBackstop({
      providers: { local: { type: "openai", base_url: `${url}/v1` } },
      routes: { tiny: { chain: ["local/tiny"], attempts: 2 } },
    });
  });
  after(() => Promise.all([server.stop(), proxy?.stop()]));

  it("gives grammar-bound JSON, the same whether it is watched, held or asked directly", async () => {
    const body = asSchema(ticketSchema);
    const direct = await call(clientOf({ url }), {
      model: "tiny",
      ...question,
      seed: 1,
      temperature: 1,
      ...body,
    });
    z.fromJSONSchema(ticketSchema).parse(JSON.parse(direct.text));
    for (const stream of [false, true]) {
      const result = await ask({ ...body, stream });
      assertOutcome(result, "first_try");
      assert.equal(result.text, direct.text);
      if (!stream) assert.equal(result.reply.usage.completion_tokens, direct.reply.usage.completion_tokens);
    }
  });

  it("truncated JSON is an error, and truncated text an answer", async () => {
    assertFailed(await ask({ ...asSchema(ticketSchema), max_tokens: 12 }), 422, ["truncated"]);
    const result = await ask({ ...rambling, max_tokens: 2000 });
    assertOutcome(result, "first_try");
    assert.equal(result.finish, "length");
  });

  it("a loop at temperature 0 is cut off, and the server stops", async () => {
    const result = await ask({ ...asSchema(noteSchema), temperature: 0, max_tokens: 5000 });
    assertFailed(result, 422, times(2, "loop"));
    const { attempts } = await proxy.logOf(result.headers);
    assert.match(attempts[0].note, /cut off/);
    await waitFor(
      async () => !(await (await fetch(`${url}/slots`)).json())[0].is_processing,
      "the slot to be free",
      3000,
    );
  });

  it("a loop that reaches the limit without a stream is a loop", async () => {
    assertFailed(await ask({ temperature: 0, max_tokens: 600 }), 422, times(2, "loop"));
  });

  it("a prompt beyond the context is context_length", async () => {
    assertFailed(await ask({ messages: [{ role: "user", content: "x".repeat(40000) }] }), 400, [
      "context_length",
    ]);
  });
});
