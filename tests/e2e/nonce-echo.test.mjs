// The nonce is Backstop's own, and never comes back to the caller, wherever a provider repeats it.
import assert from "node:assert/strict";
import { describe, it } from "node:test";
import Anthropic from "@anthropic-ai/sdk";
import { assertOutcome, noncePattern, startDirect } from "./support/chain.mjs";
import { chatChunk, chatCompletion, geminiReply, sendJson, sendStream, sse } from "./support/index.mjs";

const inPieces = (text) => text.match(/.{1,3}/g) ?? [];
const said = (nonce) => `You said: ${nonce}hello <!-- mine -->`;
const asJson = (nonce) => JSON.stringify({ heard: said(nonce) });
const tools = [{ type: "function", function: { name: "note", parameters: { type: "object" } } }];

/** A provider that is empty until it is sent a nonce. */
const echoing = (t, type, echo) =>
  startDirect(t, type, {}, (request, response) => {
    const nonce = request.text.match(noncePattern)?.[0];
    if (nonce) return echo(nonce, request, response);
    return sendJson(response, type === "openai" ? chatCompletion("") : geminiReply(""));
  });

function sendChat({ body }, response, message, deltas) {
  const reply = chatCompletion(null);
  Object.assign(reply.choices[0].message, message);
  if (!body.stream) return sendJson(response, reply);
  return sendStream(response, [
    ...[{ role: "assistant" }, ...deltas].map((delta) => chatChunk(delta)),
    chatChunk({}, "stop"),
    "[DONE]",
  ]);
}

const sendText = {
  openai: (request, response, content) =>
    sendChat(
      request,
      response,
      { content },
      inPieces(content).map((piece) => ({ content: piece })),
    ),
  gemini: ({ url }, response, text) =>
    url.includes(":stream")
      ? sendStream(response, [...inPieces(text).map((piece) => geminiReply(piece, null)), geminiReply("")])
      : sendJson(response, geminiReply(text)),
};

for (const stream of [false, true]) {
  describe(`an echoed nonce is taken out (stream: ${stream})`, { concurrency: 3 }, () => {
    for (const [type, send] of Object.entries(sendText)) {
      for (const [format, write] of [
        ["text", said],
        ["json_object", asJson],
      ]) {
        it(`of ${format} from ${type}`, async (t) => {
          const direct = await echoing(t, type, (nonce, request, response) =>
            send(request, response, write(nonce)),
          );
          const result = await direct.ask({ stream, response_format: { type: format } });
          assertOutcome(result, "retried", ["empty"]);
          assert.equal(result.text, write(""));
        });
      }
    }

    it("of a call's arguments", async (t) => {
      const made = (text) => ({
        tool_calls: [{ index: 0, id: "c", type: "function", function: { name: "note", arguments: text } }],
      });
      const more = (text) => ({ tool_calls: [{ index: 0, function: { arguments: text } }] });
      const direct = await echoing(t, "openai", (nonce, request, response) =>
        sendChat(request, response, made(asJson(nonce)), [made(""), ...inPieces(asJson(nonce)).map(more)]),
      );
      assert.equal((await direct.ask({ stream, tools })).calls[0].function.arguments, asJson(""));
    });

    it("of reasoning", async (t) => {
      const direct = await echoing(t, "openai", (nonce, request, response) => {
        const thoughts = inPieces(said(nonce)).map((piece) => ({ reasoning_content: piece }));
        return sendChat(request, response, { content: "Hi", reasoning_content: said(nonce) }, [
          ...thoughts,
          { content: "Hi" },
        ]);
      });
      const { reply, chunks } = await direct.ask({ stream });
      const parts = stream ? chunks.map((chunk) => chunk.choices[0].delta) : [reply.choices[0].message];
      assert.equal(parts.map((part) => part.reasoning_content ?? "").join(""), said(""));
    });

    it("of an error", async (t) => {
      const direct = await echoing(t, "openai", (nonce, request, response) =>
        sendJson(response, { error: { message: said(nonce) } }, 400),
      );
      const { error } = await direct.ask({ stream });
      assert.match(error.error.attempts[1].detail, /You said: hello/);
      assert.doesNotMatch(JSON.stringify(error.error), /<!--(?! mine)/);
    });

    it("of the instructions that the Responses API sends back", async (t) => {
      const direct = await startDirect(
        t,
        { type: "openai", api: "responses" },
        {},
        ({ index, body }, response) => {
          const content = [{ type: "output_text", text: "Hi", annotations: [] }];
          const output = index === 0 ? [] : [{ type: "message", id: "m", role: "assistant", content }];
          const reply = {
            id: "r",
            object: "response",
            status: "completed",
            instructions: body.instructions,
            output,
          };
          if (!stream) return sendJson(response, reply);
          const events = [
            { type: "response.created", response: { ...reply, status: "in_progress", output: [] } },
            ...output.map((item) => ({ type: "response.output_item.done", output_index: 0, item })),
            { type: "response.completed", response: reply },
          ];
          response.writeHead(200, { "content-type": "text/event-stream" });
          return response.end(events.map((event) => sse(event, event.type)).join(""));
        },
      );
      const reply = await direct.proxy.post("/v1/responses", {
        model: "p/m",
        instructions: "Be brief.",
        input: "Hello",
        stream,
      });
      const echoes = (await reply.text()).match(/"instructions":"[^"]*"/g);
      assert.match(direct.mock.requests[1].body.instructions, noncePattern);
      assert.deepEqual([...new Set(echoes)], ['"instructions":"Be brief."']);
    });
  });
}

describe("a thinking signature that is bound to a changed prompt", () => {
  const block = (index, content_block, ...deltas) => [
    { type: "content_block_start", index, content_block },
    ...deltas.map((delta) => ({ type: "content_block_delta", index, delta })),
    { type: "content_block_stop", index },
  ];
  const thinkingThen = (text, thought) => [
    {
      type: "message_start",
      message: { id: "m", type: "message", role: "assistant", content: [], usage: { input_tokens: 1 } },
    },
    ...block(
      0,
      { type: "thinking", thinking: "", signature: "" },
      ...inPieces(thought).map((thinking) => ({ type: "thinking_delta", thinking })),
      { type: "signature_delta", signature: "bound" },
    ),
    ...block(1, { type: "text", text: "" }, { type: "text_delta", text }),
    { type: "message_delta", delta: { stop_reason: "end_turn" }, usage: { output_tokens: 1 } },
    { type: "message_stop" },
  ];

  it("is dropped with the nonce, and the thinking is kept", async (t) => {
    const direct = await startDirect(
      t,
      "anthropic",
      { nonce: "start", hold: "always" },
      ({ text }, response) => {
        const nonce = text.match(noncePattern)?.[0];
        const events = nonce ? thinkingThen("Hi", said(nonce)) : thinkingThen("", "Hm.");
        response.writeHead(200, { "content-type": "text/event-stream" });
        response.end(events.map((event) => sse(event, event.type)).join(""));
      },
    );
    const { messages } = new Anthropic({ baseURL: direct.proxy.url, apiKey: "caller-key" });
    const body = { model: "p/m", max_tokens: 100, messages: [{ role: "user", content: "Hello" }] };
    for (const { content } of [await messages.create(body), await messages.stream(body).finalMessage()]) {
      assert.deepEqual([content[0].thinking, content[0].signature, content[1].text], [said(""), "", "Hi"]);
    }
  });
});
