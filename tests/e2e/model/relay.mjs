// Stands between Backstop and the model. It counts tokens, those of abandoned calls too, and can cut a stream.
import { json } from "node:stream/consumers";
import {
  beginStream,
  chatChunk,
  chatCompletion,
  sendJson,
  sendStream,
  sse,
  startMock,
} from "../support/mock.mjs";
import { dataLines, post } from "./calls.mjs";

/**
 * A request is known by its `seed`, which changes nothing at temperature 0. `relay.calls(seed)` gives
 * `{ input, output, text }` for each of its calls; `relay.cuts` maps a seed to the tokens after which its first
 * stream breaks off, and `relay.recorded` to an earlier result that answers its first call.
 */
export async function startRelay(modelUrl) {
  const calls = [];
  const cuts = new Map();
  const recorded = new Map();

  async function relayStream(upstream, response, call) {
    const cutAfter = cuts.get(call.seed);
    cuts.delete(call.seed);
    beginStream(response);
    for await (const data of dataLines(upstream)) {
      if (response.destroyed || call.output === cutAfter) break;
      response.write(sse(data));
      if (data === "[DONE]") break;
      const { choices, usage } = JSON.parse(data);
      // llama.cpp sends one token to an event.
      const piece = choices?.[0]?.delta.content;
      if (piece) Object.assign(call, { text: call.text + piece, output: call.output + 1 });
      if (usage) Object.assign(call, { input: usage.prompt_tokens, output: usage.completion_tokens });
    }
    response.end();
  }

  const mock = await startMock(async ({ body }, response) => {
    const call = { seed: body.seed, input: 0, output: 0, text: "" };
    calls.push(call);
    const earlier = recorded.get(body.seed);
    if (recorded.delete(body.seed)) {
      const { text, finish, input, output } = earlier;
      Object.assign(call, { text, input, output });
      if (!body.stream) return sendJson(response, chatCompletion(text, finish));
      return sendStream(response, [chatChunk({ content: text }), chatChunk({}, finish), "[DONE]"]);
    }
    const upstream = await post(modelUrl, body);
    if (body.stream && upstream.statusCode === 200) {
      await relayStream(upstream, response, call);
      upstream.destroy();
      return;
    }
    const reply = await json(upstream);
    Object.assign(call, {
      input: reply.usage?.prompt_tokens ?? 0,
      output: reply.usage?.completion_tokens ?? 0,
    });
    sendJson(response, reply, upstream.statusCode);
  });
  return {
    url: mock.url,
    stop: mock.stop,
    cuts,
    recorded,
    calls: (seed) => calls.filter((call) => call.seed === seed),
  };
}
