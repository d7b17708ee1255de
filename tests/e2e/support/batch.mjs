// Batches of lab results in each caller dialect, and a model that answers one result for each that it is shown.
//
//   const { proxy, calls } = await startBatchRoute(t, { fault: (call) => call.ids.includes(7) && "hang" });
//   const reply = await ask(proxy, { parts: tagged(64), schema: resultsSchema(64) });
//
// A call is `{ model, ids, prompt, request }`; its model is "first" or "second".
import { startBackstop } from "./backstop.mjs";
import { chatChunk, chatCompletion, geminiReply, sendJson, sendStream, startMock } from "./mock.mjs";

export const range = (count) => Array.from({ length: count }, (_, index) => index);
export const labName = (id) => `lab-${String(id).padStart(5, "0")}`;
export const resultsFor = (ids) => ids.map((id) => ({ id, valid: id % 3 > 0 }));
export const tagged = (count) => [
  {
    text: `Rate these:\n${range(count)
      .map((id) => `<item>${labName(id)}</item>\n`)
      .join("")}Thanks.`,
  },
];

export const resultsSchema = (count, others = {}) => ({
  type: "object",
  properties: {
    results: {
      type: "array",
      ...(count && { minItems: count, maxItems: count }),
      items: {
        type: "object",
        properties: { id: { type: "integer" }, valid: { type: "boolean" } },
        required: ["id", "valid"],
      },
    },
    ...others,
  },
  required: ["results", ...Object.keys(others)],
});

function promptOf({ messages, systemInstruction, contents }) {
  const parts = (messages ?? [systemInstruction ?? [], contents].flat()).flatMap((m) => m.content ?? m.parts);
  const fileOf = (part) => part.inlineData?.data ?? part.image_url?.url.split(",")[1];
  return parts.map((part) => (fileOf(part) ? atob(fileOf(part)) : (part.text ?? part))).join("");
}

function sendAnswer(request, response, answer, isCut) {
  const text = JSON.stringify(answer).slice(0, isCut ? 9 : undefined);
  const calls = request.body.tools && !isCut;
  if (request.body.contents) {
    const reply = geminiReply(text, isCut ? "MAX_TOKENS" : "STOP");
    if (calls) reply.candidates[0].content.parts = [{ functionCall: { name: "rate", args: answer } }];
    return request.url.includes("stream") ? sendStream(response, [reply]) : sendJson(response, reply);
  }
  const reply = chatCompletion(text, isCut ? "length" : calls ? "tool_calls" : "stop");
  const [choice] = reply.choices;
  const call = { index: 0, id: "call_1", type: "function", function: { name: "rate", arguments: text } };
  if (calls) choice.message = { role: "assistant", content: null, tool_calls: [call] };
  if (!request.body.stream) return sendJson(response, reply);
  const last = { ...chatChunk({}, choice.finish_reason), usage: reply.usage };
  return sendStream(response, [chatChunk(choice.message), last, "[DONE]"]);
}

/** `fault` gives "hang", "truncated", "too long", "refusal", "down", an answer, or nothing for the right one. */
export async function startBatchRoute(t, { fault, split, policy, routes }) {
  const calls = [];
  const mock = await startMock(
    async (request, response) => {
      const prompt = promptOf(request.body);
      const ids = [...prompt.matchAll(/lab-(\d+)/g)].map(([, id]) => Number(id));
      const call = { model: request.body.model ?? request.url.match(/(\w+):/)[1], ids, prompt, request };
      calls.push(call);
      const chosen = await fault(call);
      if (chosen === "hang") return;
      if (chosen === "down") return sendJson(response, { error: { message: "Overloaded" } }, 503);
      if (chosen === "refusal") return sendJson(response, { promptFeedback: { blockReason: "SAFETY" } });
      if (chosen === "too long")
        return sendJson(response, { error: { code: "context_length_exceeded", message: "Too long" } }, 400);
      const answer = typeof chosen === "object" ? chosen : { results: resultsFor(ids) };
      return sendAnswer(request, response, answer, chosen === "truncated");
    },
    { t },
  );
  const providers = {
    vertex: { type: "vertex", base_url: mock.url, api_key: "vertex-key" },
    openai: { type: "openai", base_url: `${mock.url}/v1`, api_key: "openai-key" },
  };
  routes ??= {
    labs: {
      chain: ["vertex/first", "openai/second"],
      split: { items: { tag: "item" }, into: "$.results", ...split },
      ...policy,
    },
  };
  return { calls, proxy: await startBackstop({ providers, routes }, { t }) };
}

const image = (file) => `data:image/png;base64,${btoa(file)}`;

/** For each, the request, and the text of the answer that one reply or event holds. */
export const dialects = {
  chat: {
    request: ({ model, system, turns, schema, tool, stream }) => ({
      path: "/v1/chat/completions",
      ...{ model, stream },
      messages: [
        { role: "system", content: system },
        ...turns.map((parts) => ({
          role: "user",
          content: parts.map(({ text, file }) =>
            file ? { type: "image_url", image_url: { url: image(file) } } : { type: "text", text },
          ),
        })),
      ],
      ...(tool
        ? {
            tools: [{ type: "function", function: { name: "rate", parameters: schema } }],
            tool_choice: { type: "function", function: { name: "rate" } },
          }
        : {
            response_format: schema
              ? { type: "json_schema", json_schema: { name: "labs", schema } }
              : { type: "json_object" },
          }),
    }),
    text: ({ choices: [choice] = [] }) => {
      const message = choice?.message ?? choice?.delta;
      return message?.tool_calls?.[0].function.arguments ?? message?.content;
    },
  },
  responses: {
    request: ({ model, system, turns, schema, tool, stream }) => ({
      path: "/v1/responses",
      ...{ model, stream, instructions: system },
      input: turns.map((parts) => ({
        role: "user",
        content: parts.map(({ text, file }) =>
          file ? { type: "input_image", image_url: image(file) } : { type: "input_text", text },
        ),
      })),
      ...(tool
        ? { tools: [{ type: "function", name: "rate", parameters: schema }], tool_choice: "required" }
        : { text: { format: { type: "json_schema", name: "labs", schema } } }),
    }),
    text: (reply) => {
      const [item] = (reply.type === "response.completed" ? reply.response : reply).output ?? [];
      return item?.arguments ?? item?.content[0].text;
    },
  },
  anthropic: {
    request: ({ model, system, turns, schema, tool, stream }) => ({
      path: "/v1/messages",
      ...{ model, stream, system, max_tokens: 4000 },
      messages: turns.map((parts) => ({
        role: "user",
        content: parts.map(({ text, file }) =>
          file
            ? { type: "image", source: { type: "base64", media_type: "image/png", data: btoa(file) } }
            : { type: "text", text },
        ),
      })),
      ...(tool
        ? { tools: [{ name: "rate", input_schema: schema }], tool_choice: { type: "tool", name: "rate" } }
        : { output_config: { format: { type: "json_schema", schema } } }),
    }),
    text: ({ content: [block] = [], delta }) =>
      block ? (block.text ?? JSON.stringify(block.input)) : (delta?.text ?? delta?.partial_json),
  },
  gemini: {
    request: ({ model, system, turns, schema, tool, stream }) => ({
      path: `/v1beta/models/${model}:${stream ? "streamGenerateContent?alt=sse" : "generateContent"}`,
      systemInstruction: { parts: [{ text: system }] },
      contents: turns.map((parts) => ({
        role: "user",
        parts: parts.map(({ text, file }) =>
          file ? { inlineData: { mimeType: "image/png", data: btoa(file) } } : { text },
        ),
      })),
      ...(tool
        ? {
            tools: [{ functionDeclarations: [{ name: "rate", parametersJsonSchema: schema }] }],
            toolConfig: { functionCallingConfig: { mode: "ANY", allowedFunctionNames: ["rate"] } },
          }
        : { generationConfig: { responseMimeType: "application/json", responseJsonSchema: schema } }),
    }),
    text: ({ candidates }) => {
      const [part] = candidates?.[0].content?.parts ?? [];
      return part?.functionCall ? JSON.stringify(part.functionCall.args) : part?.text;
    },
  },
};

/** Gives `{ status, headers, body, answer, error }`. `parts` is one turn, and `turns` several. */
export async function ask(proxy, { dialect = "chat", parts, signal, ...given }) {
  const options = { model: "labs", system: "You rate labs.", turns: [parts], stream: false, ...given };
  const { path, ...request } = dialects[dialect].request(options);
  const response = await fetch(proxy.url + path, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify(request),
    signal,
  });
  const { status, headers } = response;
  const text = await response.text();
  if (status !== 200) return { status, headers, error: JSON.parse(text).error };
  const lines = options.stream ? [...text.matchAll(/^data: (\{.*)/gm)].map(([, data]) => data) : [text];
  const events = lines.map((line) => JSON.parse(line));
  const answer = JSON.parse(events.map(dialects[dialect].text).join(""));
  return { status, headers, body: events.at(-1), answer };
}
