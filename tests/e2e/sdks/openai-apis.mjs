import assert from "node:assert/strict";
import { newId, only, pieces, signature, tokens } from "./wire.mjs";

function checkStrict(schema) {
  if (schema?.type === "object") {
    assert.equal(schema.additionalProperties, false, "a strict object must be closed");
    assert.deepEqual([...schema.required].sort(), Object.keys(schema.properties).sort());
    Object.values(schema.properties).forEach(checkStrict);
  }
}

const chatCalls = ({ calls }) =>
  calls.map(({ name, args }) => ({
    id: newId("call"),
    type: "function",
    function: { name, arguments: JSON.stringify(args) },
  }));
const chatHead = (object) => ({ id: "chatcmpl-1", object, created: 1, model: "mock" });
const chatFinish = ({ calls }) => (calls.length > 0 ? "tool_calls" : "stop");
const chatUsage = {
  prompt_tokens: tokens.input,
  completion_tokens: tokens.output,
  total_tokens: tokens.input + tokens.output,
};

export const chat = {
  read({ body }) {
    only(
      body,
      "model messages temperature top_p tools tool_choice parallel_tool_calls response_format max_tokens max_completion_tokens stream stream_options",
    );
    assert.ok(body.stream || !body.stream_options, "stream_options needs stream");
    let waiting = [];
    const results = [];
    for (const message of body.messages) {
      only(message, "role name content tool_calls tool_call_id refusal annotations parsed");
      if (message.role === "tool") {
        assert.ok(waiting.includes(message.tool_call_id), "a result must answer a call");
        waiting = waiting.filter((id) => id !== message.tool_call_id);
        results.push(message.content);
        continue;
      }
      assert.deepEqual(waiting, [], "every call needs a result");
      for (const call of message.tool_calls ?? []) {
        only(call, "id type function");
        assert.ok(call.id.length <= 40 && typeof call.function.arguments === "string");
        waiting.push(call.id);
      }
    }
    const format = body.response_format?.json_schema;
    if (format?.strict) checkStrict(format.schema);
    return { stream: body.stream, results, schema: format?.schema };
  },
  whole(answer) {
    const calls = answer.calls.length > 0 && { tool_calls: chatCalls(answer) };
    const message = { role: "assistant", content: answer.text ?? null, refusal: null, ...calls };
    return {
      ...chatHead("chat.completion"),
      choices: [{ index: 0, message, finish_reason: chatFinish(answer) }],
      usage: chatUsage,
    };
  },
  events(answer) {
    const head = chatHead("chat.completion.chunk");
    const chunk = (delta, finish_reason = null) => ({
      ...head,
      choices: [{ index: 0, delta, finish_reason }],
    });
    return [
      chunk({ role: "assistant", content: "" }),
      ...pieces(answer.text).map((content) => chunk({ content })),
      ...chatCalls(answer).flatMap((call, index) => [
        chunk({ tool_calls: [{ index, ...call, function: { name: call.function.name, arguments: "" } }] }),
        ...pieces(call.function.arguments).map((piece) =>
          chunk({ tool_calls: [{ index, function: { arguments: piece } }] }),
        ),
      ]),
      chunk({}, chatFinish(answer)),
      { ...head, choices: [], usage: chatUsage },
      "[DONE]",
    ];
  },
  error: { error: { message: "Broken.", type: "server_error" } },
};

function outputOf({ thinking, text, calls }) {
  const summary = [{ type: "summary_text", text: thinking }];
  const content = [{ type: "output_text", text, annotations: [], logprobs: [] }];
  return [
    thinking && {
      type: "reasoning",
      id: newId("rs"),
      summary,
      encrypted_content: signature("responses", thinking),
    },
    text && { type: "message", id: newId("msg"), role: "assistant", status: "completed", content },
    ...calls.map(({ name, args }) => ({
      ...{ type: "function_call", id: newId("fc"), call_id: newId("call"), status: "completed" },
      ...{ name, arguments: JSON.stringify(args) },
    })),
  ].filter(Boolean);
}

function itemEvents(item, output_index) {
  const at = (type, more) => ({ type: `response.${type}`, item_id: item.id, output_index, ...more });
  const partEvents = (partType, textType, part, index) => [
    at(`${partType}.added`, { ...index, part: { ...part, text: "" } }),
    ...pieces(part.text).map((delta) => at(`${textType}.delta`, { ...index, delta })),
    at(`${textType}.done`, { ...index, text: part.text }),
    at(`${partType}.done`, { ...index, part }),
  ];
  const [blank, middle] = {
    reasoning: () => [
      { summary: [] },
      partEvents("reasoning_summary_part", "reasoning_summary_text", item.summary[0], { summary_index: 0 }),
    ],
    message: () => [
      { content: [] },
      partEvents("content_part", "output_text", item.content[0], { content_index: 0 }),
    ],
    function_call: () => [
      { arguments: "" },
      [
        ...pieces(item.arguments).map((delta) => at("function_call_arguments.delta", { delta })),
        at("function_call_arguments.done", { arguments: item.arguments }),
      ],
    ],
  }[item.type]();
  return [
    at("output_item.added", { item: { ...item, ...blank } }),
    ...middle,
    at("output_item.done", { item }),
  ];
}

export const responses = {
  read({ body }) {
    only(
      body,
      "model input instructions tools tool_choice parallel_tool_calls text max_output_tokens stream store include reasoning",
    );
    const items = Array.isArray(body.input) ? body.input : [];
    const calls = items.filter((item) => item.type === "function_call").map((item) => item.call_id);
    const outputs = items.filter((item) => item.type === "function_call_output");
    assert.deepEqual(
      outputs.map((item) => item.call_id),
      calls,
      "every call needs its output",
    );
    let signed = 0;
    items.forEach((item, index) => {
      only(
        item,
        "type id role content status summary encrypted_content call_id name arguments output parsed_arguments",
      );
      if (item.id) assert.match(item.id, /^(rs|msg|fc)_\d+$/, "no such item");
      if (item.type !== "reasoning") return;
      assert.equal(item.encrypted_content, signature("responses", item.summary[0].text));
      assert.ok(items[index + 1]?.id || body.store === false, "reasoning needs the item that it led to");
      signed++;
    });
    const format = body.text?.format;
    if (format?.strict) checkStrict(format.schema);
    return {
      stream: body.stream,
      results: outputs.map((item) => item.output),
      schema: format?.schema,
      signed,
    };
  },
  whole: (answer) => ({
    ...{ id: "resp_1", object: "response", created_at: 1, model: "mock", status: "completed", error: null },
    output: outputOf(answer),
    text: answer.request?.text,
    usage: {
      input_tokens: tokens.input,
      output_tokens: tokens.output,
      total_tokens: tokens.input + tokens.output,
    },
  }),
  events(answer) {
    const response = responses.whole(answer);
    return [
      { type: "response.created", response: { ...response, status: "in_progress", output: [], usage: null } },
      ...response.output.flatMap(itemEvents),
      { type: "response.completed", response },
    ].map((event, sequence_number) => ({ ...event, sequence_number }));
  },
  error: { type: "error", code: "server_error", message: "Broken.", sequence_number: 99 },
};
