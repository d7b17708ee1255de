// What a reply says, read from the wire apart from Backstop: `{ text, calls, cutOff, usage, empty }`.

export const eventsOf = (body) =>
  body
    .split(/\r?\n\r?\n/)
    .map((event) => [...event.matchAll(/^data: ?(.*)$/gm)].map((line) => line[1]).join("\n"))
    .filter((data) => data.startsWith("{"))
    .map((data) => JSON.parse(data));

export function* eventStreamPayloads(bytes) {
  for (let at = 0; at < bytes.length; at += bytes.readUInt32BE(at)) {
    yield JSON.parse(bytes.subarray(at + 12 + bytes.readUInt32BE(at + 4), at + bytes.readUInt32BE(at) - 4));
  }
}

// Media, the work of built-in tools, and a job that has not run yet.
const otherContent =
  /"(inlineData|executableCode|audio|images|queued|compaction|stop_sequence(?=",)|\w+_(call|tool_use|request))"/;

const sum = (...counts) => counts.reduce((total, count) => total + (count ?? 0), 0);
const isCutOff = (reason) => /^(length|max_tokens|max_output_tokens)$/i.test(reason);

// Each adds a whole body, or one event, to `reply`, whose calls are a Map of `{ name, args }`.
const readers = {
  chat(data, reply) {
    const choice = data.choices?.find(({ index }) => !index);
    const { content, tool_calls, function_call } = choice?.message ?? choice?.delta ?? {};
    reply.text += content?.map?.((part) => part.text ?? "").join("") ?? content ?? "";
    for (const call of tool_calls ?? (function_call?.name ? [{ function: function_call }] : [])) {
      const key = choice.message ? reply.calls.size : call.index;
      if (!reply.calls.has(key)) reply.calls.set(key, { name: call.function.name, args: "" });
      reply.calls.get(key).args += call.function.arguments ?? "";
    }
    reply.reason = choice?.finish_reason ?? reply.reason;
    const usage = data.usage ?? data.x_groq?.usage;
    if (usage) reply.usage = [usage.prompt_tokens, usage.total_tokens];
  },
  responses(data, reply) {
    const { output, usage, incomplete_details } = data.response ?? data;
    const done = data.type === "response.output_item.done" ? [data.item] : data.type ? [] : output;
    for (const item of done) {
      if (item.type === "message") reply.text += item.content.map((part) => part.text ?? "").join("");
      if (item.type === "function_call")
        reply.calls.set(reply.calls.size, { name: item.name, args: item.arguments });
    }
    reply.reason = incomplete_details?.reason;
    if (usage) reply.usage = [usage.input_tokens, sum(usage.input_tokens, usage.output_tokens)];
  },
  gemini({ candidates, usageMetadata: usage }, reply) {
    for (const { text, thought, functionCall: call } of candidates?.[0]?.content?.parts ?? []) {
      if (!thought) reply.text += text ?? "";
      if (call?.name) reply.calls.set(reply.calls.size, { name: call.name, args: JSON.stringify(call.args) });
    }
    reply.reason = candidates?.[0]?.finishReason ?? reply.reason;
    if (!usage?.promptTokenCount) return;
    const input = sum(usage.promptTokenCount, usage.toolUsePromptTokenCount);
    reply.usage = [input, sum(input, usage.candidatesTokenCount, usage.thoughtsTokenCount)];
  },
  anthropic(data, reply) {
    const blocks = data.content_block ? [[data.index, data.content_block]] : (data.content ?? []).entries();
    for (const [index, { type, text, name, input }] of blocks) {
      if (type === "text") reply.text += text;
      if (type === "tool_use")
        reply.calls.set(index, { name, args: data.content ? JSON.stringify(input) : "" });
    }
    reply.text += data.delta?.text ?? "";
    if (reply.calls.has(data.index)) reply.calls.get(data.index).args += data.delta?.partial_json ?? "";
    reply.reason = (data.delta ?? data).stop_reason ?? reply.reason;
    const counts = Object.assign((reply.counts ??= {}), (data.message ?? data).usage);
    const input = sum(
      counts.input_tokens,
      counts.cache_read_input_tokens,
      counts.cache_creation_input_tokens,
    );
    reply.usage = [input, sum(input, counts.output_tokens)];
  },
  bedrock({ output, start, delta, contentBlockIndex, stopReason, usage }, reply) {
    const blocks = output?.message.content.entries() ?? [[contentBlockIndex, start ?? delta ?? {}]];
    for (const [index, { text, citationsContent, toolUse }] of blocks) {
      reply.text += text ?? citationsContent?.content?.map((part) => part.text).join("") ?? "";
      if (toolUse?.name && toolUse.type !== "server_tool_use")
        reply.calls.set(index, { name: toolUse.name, args: "" });
      if (toolUse?.input && reply.calls.has(index))
        reply.calls.get(index).args += output ? JSON.stringify(toolUse.input) : toolUse.input;
    }
    reply.reason = stopReason ?? reply.reason;
    if (usage) reply.usage = [usage.totalTokens - usage.outputTokens, usage.totalTokens];
  },
};

/** `usage` is the input and the total. */
export function readReply(api, bytes, streamed) {
  const reply = { text: "", calls: new Map(), usage: [0, 0] };
  const pieces = !streamed
    ? [JSON.parse(bytes)]
    : api === "bedrock"
      ? eventStreamPayloads(bytes)
      : eventsOf(bytes.toString());
  for (const data of pieces) readers[api](data, reply);
  const calls = [...reply.calls.values()].map(({ name, args }) => ({ name, args: JSON.parse(args || "{}") }));
  const empty = !reply.text && calls.length === 0 && !otherContent.test(bytes.toString());
  return { text: reply.text, calls, cutOff: isCutOff(reply.reason), usage: reply.usage, empty };
}
