// After a fallback within one dialect, a provider is shown what another provider wrote, and may refuse it.
import assert from "node:assert/strict";
import { test } from "node:test";
import { startStage } from "./sdks/stage.mjs";

const hi = { role: "user", content: "Hi" };

const chatLoop = (id, fields) => ({
  messages: [
    hi,
    {
      role: "assistant",
      tool_calls: [{ id, type: "function", function: { name: "f", arguments: "{}" } }],
      ...fields,
    },
    { role: "tool", tool_call_id: id, content: "7 left" },
  ],
});

const signedLoops = {
  gemini: {
    error: { message: "Corrupted thought signature." },
    contents: [
      { role: "user", parts: [{ text: "Hi" }] },
      { role: "model", parts: [{ functionCall: { name: "f", args: {} }, thoughtSignature: "FOREIGN" }] },
      { role: "user", parts: [{ functionResponse: { name: "f", response: { output: "7 left" } } }] },
    ],
  },
  anthropic: {
    error: { message: "messages.1.content.0: the thinking block is bound to a different conversation" },
    messages: [
      hi,
      {
        role: "assistant",
        content: [
          { type: "thinking", thinking: "Hm.", signature: "FOREIGN" },
          { type: "tool_use", id: "toolu_1", name: "f", input: {} },
        ],
      },
      { role: "user", content: [{ type: "tool_result", tool_use_id: "toolu_1", content: "7 left" }] },
    ],
  },
  responses: {
    error: { message: "The encrypted content could not be verified.", code: "invalid_encrypted_content" },
    input: [
      hi,
      { type: "reasoning", id: "rs_1", summary: [], encrypted_content: "FOREIGN" },
      { type: "function_call", id: "fc_FOREIGN", call_id: "c", name: "f", arguments: "{}" },
      { type: "function_call_output", call_id: "c", output: "7 left" },
    ],
  },
  chat: {
    error: { message: "'messages.1': property 'reasoning_content' is unsupported" },
    ...chatLoop("c", { reasoning_content: "FOREIGN" }),
  },
};

for (const [api, { error, ...request }] of Object.entries(signedLoops)) {
  test(`${api}: refused reasoning is left out, for that request only`, async (t) => {
    const stage = await startStage(t);
    stage.refuse(/FOREIGN/, error);
    for (const calls of [2, 4]) {
      assert.match(JSON.stringify(await stage.sent(api, `${api}/m`, request)), /"name":"f".*7 left/);
      assert.equal(stage.requests.length, calls);
    }
  });
}

test("chat: a call id that is too long is shortened, in the call and in its result", async (t) => {
  const stage = await startStage(t);
  const id = `chatcmpl-tool-${"a".repeat(32)}`;
  stage.refuse(new RegExp(id), { message: "Invalid 'messages[1].tool_calls[0].id': string too long." });
  const { messages } = await stage.sent("chat", "chat/m", chatLoop(id));
  assert.equal(messages[2].tool_call_id, messages[1].tool_calls[0].id);
});

test("chat: a model that wants reasoning with every call gets an empty one", async (t) => {
  const stage = await startStage(t);
  stage.refuse(/^(?!.*reasoning_content)/, {
    message: "Missing `reasoning_content` field in the assistant message.",
  });
  const { messages } = await stage.sent("chat", "chat/m", chatLoop("c"));
  assert.equal(messages[1].reasoning_content, "");
});

test("chat: Gemini behind this dialect gets the placeholder for an unsigned call", async (t) => {
  const stage = await startStage(t);
  stage.refuse(/^(?!.*thought_signature)/, { message: "Function call is missing a thought_signature." });
  const { messages } = signedLoops.anthropic;
  for (const [caller, request] of [
    ["chat", chatLoop("c")],
    ["anthropic", { messages }],
    ["anthropic", { messages }],
  ]) {
    const [call] = (await stage.sent(caller, "chat/m", request)).messages[1].tool_calls;
    assert.deepEqual(call.extra_content, {
      google: { thought_signature: "skip_thought_signature_validator" },
    });
  }
  assert.equal(stage.requests.length, 5, "it is remembered where Backstop wrote the call");
});

test("a request is not sent again without something that it never had", async (t) => {
  const stage = await startStage(t);
  for (const message of ["Corrupted thought signature.", "Unsupported parameter: 'temperature'."]) {
    stage.refuse(/./, { message });
    for (const model of ["chat/m", "gemini/m"]) {
      const reply = await stage.post("chat", model, { messages: [hi] });
      assert.deepEqual([reply.status, reply.headers.get("x-backstop-failures")], [400, "bad_request"]);
    }
  }
  assert.equal(stage.requests.length, 4);
});
