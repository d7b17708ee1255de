import assert from "node:assert/strict";
import { newId, only, pieces, signature, tokens } from "./wire.mjs";

/** Checks turns of `{ role, blocks }`, each block being `{ text }`, `{ thinking, signature }`, `{ call }` or `{ result }`. */
function readTurns(api, turns) {
  const seen = { results: [], signed: 0 };
  const ids = new Set();
  let waiting = [];
  for (const { role, blocks } of turns) {
    assert.ok(["user", "assistant"].includes(role) && blocks.length > 0, "a turn needs a role and content");
    const opening = blocks.slice(0, waiting.length).map((block) => block.result);
    assert.deepEqual(opening, waiting, "results must open the turn after their calls");
    waiting = blocks.filter((block) => block.call).map((block) => block.call);
    for (const block of blocks) {
      if ("text" in block) assert.match(block.text, /\S/, "text must not be blank");
      if (block.result) seen.results.push(JSON.stringify(block.content));
      if (block.call)
        assert.ok(/^[\w-]+$/.test(block.call) && !ids.has(block.call) && ids.add(block.call), "bad call id");
      if (!("thinking" in block)) continue;
      assert.equal(block.signature, signature(api, block.thinking), "invalid signature in a thinking block");
      seen.signed++;
    }
  }
  assert.equal(turns.at(-1).role, "user", "this model takes no prefill");
  return seen;
}

const stopReason = ({ calls }) => (calls.length > 0 ? "tool_use" : "end_turn");

export const anthropic = {
  read({ body, headers }) {
    only(body, "model messages system max_tokens tools tool_choice output_config stream thinking");
    assert.ok(headers["anthropic-version"] && body.max_tokens > 0);
    const neutral = (block) => {
      only(block, "type text thinking signature id name input tool_use_id content is_error source citations");
      if (block.type === "tool_use") assert.equal(typeof block.input, "object");
      return { ...block, call: block.id, result: block.tool_use_id };
    };
    const turns = body.messages.map(({ role, content }) => ({
      role,
      blocks: content.map?.(neutral) ?? [{ text: content }],
    }));
    const schema = body.output_config?.format?.schema;
    assert.doesNotMatch(JSON.stringify(schema ?? {}), /"(minLength|maxLength|minimum|maximum)":/);
    return { stream: body.stream, schema, ...readTurns("anthropic", turns) };
  },
  whole: ({ thinking, text, calls }) => ({
    ...{
      id: "msg_1",
      type: "message",
      role: "assistant",
      model: "mock",
      stop_reason: stopReason({ calls }),
      stop_sequence: null,
    },
    content: [
      thinking && { type: "thinking", thinking, signature: signature("anthropic", thinking) },
      text && { type: "text", text },
      ...calls.map(({ name, args }) => ({ type: "tool_use", id: newId("toolu"), name, input: args })),
    ].filter(Boolean),
    usage: { input_tokens: tokens.input, output_tokens: tokens.output },
  }),
  events(answer) {
    const { content, stop_reason, usage, ...message } = anthropic.whole(answer);
    const deltas = (type, key, text) => pieces(text).map((piece) => ({ type, [key]: piece }));
    const blockEvents = (block, index) => {
      const blank = {
        thinking: { thinking: "", signature: "" },
        text: { text: "" },
        tool_use: { input: {} },
      }[block.type];
      return [
        { type: "content_block_start", index, content_block: { ...block, ...blank } },
        ...[
          ...deltas("thinking_delta", "thinking", block.thinking),
          ...deltas("text_delta", "text", block.text),
          ...deltas("input_json_delta", "partial_json", JSON.stringify(block.input)),
          ...(block.signature ? [{ type: "signature_delta", signature: block.signature }] : []),
        ].map((delta) => ({ type: "content_block_delta", index, delta })),
        { type: "content_block_stop", index },
      ];
    };
    return [
      {
        type: "message_start",
        message: { ...message, content: [], stop_reason: null, usage: { ...usage, output_tokens: 1 } },
      },
      ...content.flatMap(blockEvents),
      {
        type: "message_delta",
        delta: { stop_reason, stop_sequence: null },
        usage: { output_tokens: usage.output_tokens },
      },
      { type: "message_stop" },
    ];
  },
  error: { type: "error", error: { type: "overloaded_error", message: "Broken." } },
};

function crc32(bytes) {
  let crc = ~0;
  for (const byte of bytes) {
    crc ^= byte;
    for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0xedb88320 : 0);
  }
  return ~crc >>> 0;
}

function bigEndian(number, size) {
  const bytes = Buffer.alloc(size);
  bytes.writeUIntBE(number, 0, size);
  return bytes;
}

function eventStreamMessage([name, payload]) {
  const failed = name.endsWith("Exception");
  const fields = {
    ":message-type": failed ? "exception" : "event",
    [failed ? ":exception-type" : ":event-type"]: name,
  };
  const headers = Buffer.concat(
    Object.entries(fields).flatMap(([key, value]) => [
      ...[bigEndian(key.length, 1), Buffer.from(key), bigEndian(7, 1)],
      ...[bigEndian(value.length, 2), Buffer.from(value)],
    ]),
  );
  const body = Buffer.from(JSON.stringify(payload));
  const sealed = (...parts) => Buffer.concat([...parts, bigEndian(crc32(Buffer.concat(parts)), 4)]);
  return sealed(
    sealed(bigEndian(16 + headers.length + body.length, 4), bigEndian(headers.length, 4)),
    headers,
    body,
  );
}

export const bedrock = {
  contentType: "application/vnd.amazon.eventstream",
  read({ body, url }) {
    only(body, "messages system inferenceConfig toolConfig outputConfig additionalModelRequestFields");
    const neutral = (block) => {
      only(block, "text image document reasoningContent toolUse toolResult");
      assert.equal(Object.keys(block).length, 1);
      assert.ok(body.toolConfig || !block.toolUse, "toolUse needs a toolConfig");
      const reasoning = block.reasoningContent?.reasoningText;
      if (reasoning) return { thinking: reasoning.text, signature: reasoning.signature };
      return {
        ...block,
        call: block.toolUse?.toolUseId,
        result: block.toolResult?.toolUseId,
        content: block.toolResult?.content,
      };
    };
    body.messages.forEach(({ role }, index) =>
      assert.equal(role, index % 2 ? "assistant" : "user", "roles must alternate"),
    );
    const turns = body.messages.map(({ role, content }) => ({ role, blocks: content.map(neutral) }));
    const schema = body.outputConfig && JSON.parse(body.outputConfig.textFormat.structure.jsonSchema.schema);
    return { stream: url.endsWith("/converse-stream"), schema, ...readTurns("bedrock", turns) };
  },
  whole: ({ thinking, text, calls }) => ({
    output: {
      message: {
        role: "assistant",
        content: [
          thinking && {
            reasoningContent: {
              reasoningText: { text: thinking, signature: signature("bedrock", thinking) },
            },
          },
          text && { text },
          ...calls.map(({ name, args }) => ({ toolUse: { toolUseId: newId("tooluse"), name, input: args } })),
        ].filter(Boolean),
      },
    },
    stopReason: stopReason({ calls }),
    usage: {
      inputTokens: tokens.input,
      outputTokens: tokens.output,
      totalTokens: tokens.input + tokens.output,
    },
  }),
  events(answer) {
    const { output, stopReason, usage } = bedrock.whole(answer);
    const blockEvents = ({ text, toolUse, reasoningContent }, contentBlockIndex) => {
      const reasoning = reasoningContent?.reasoningText;
      const start = toolUse && { toolUse: { toolUseId: toolUse.toolUseId, name: toolUse.name } };
      return [
        ...(start ? [["contentBlockStart", { contentBlockIndex, start }]] : []),
        ...[
          ...pieces(reasoning?.text).map((piece) => ({ reasoningContent: { text: piece } })),
          ...(reasoning ? [{ reasoningContent: { signature: reasoning.signature } }] : []),
          ...pieces(text).map((piece) => ({ text: piece })),
          ...pieces(JSON.stringify(toolUse?.input)).map((input) => ({ toolUse: { input } })),
        ].map((delta) => ["contentBlockDelta", { contentBlockIndex, delta }]),
        ["contentBlockStop", { contentBlockIndex }],
      ];
    };
    return [
      ["messageStart", { role: "assistant" }],
      ...output.message.content.flatMap(blockEvents),
      ["messageStop", { stopReason }],
      ["metadata", { usage }],
    ];
  },
  frame: eventStreamMessage,
  error: ["modelStreamErrorException", { message: "Broken." }],
};
