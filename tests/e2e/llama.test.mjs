// Against a real server: llama.cpp with a tiny model of random weights. scripts/test-llama sets it up.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { after, before, describe, it } from "node:test";
import { z } from "zod";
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

const home = process.env.BACKSTOP_LLAMA;

describe("llama.cpp", { skip: !home && "optional: run scripts/test-llama" }, () => {
  let server, exited, url, proxy;
  const ask = (body) =>
    call(clientOf(proxy), { model: "tiny", ...question, seed: 1, temperature: 1, ...body });
  // Hot enough never to repeat itself.
  const rambling = { temperature: 1000, top_k: 40, top_p: 1, min_p: 0 };

  before(async () => {
    const options =
      "--host 127.0.0.1 --port 0 --threads 1 --parallel 1 --ctx-size 32768 --chat-template chatml";
    server = spawn(`${home}/bin/llama-server`, ["--model", `${home}/tiny.gguf`, ...options.split(" ")], {
      stdio: ["ignore", "ignore", "pipe"],
    });
    exited = once(server, "close");
    let log = "";
    server.stderr.on("data", (text) => (log += text));
    [, url] = await waitFor(() => log.match(/server is listening on (\S+)\s/), "llama-server to start");
    proxy = await startBackstop({
      providers: { local: { type: "openai", base_url: `${url}/v1` } },
      routes: { tiny: { chain: ["local/tiny"], attempts: 2 } },
    });
  });
  after(async () => {
    server.kill();
    await Promise.all([exited, proxy?.stop()]);
  });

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

  it("a loop at temperature 0 is cut off in a live stream, and the server stops", async () => {
    const result = await ask({ temperature: 0, stream: true });
    assert.match(result.error.message, /loop/);
    assert.ok(result.text.length < 4500);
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
