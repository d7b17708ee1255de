// The providers' own SDKs, each as an agent would use it, changed only in its base URL.
//
// `ask({ model, stream, schema, useTool })` gives `{ text, object, usage }`. With `useTool(args)`, which gives a
// result as text, it runs the SDK's tool loop to its end.
import Anthropic from "@anthropic-ai/sdk";
import { zodOutputFormat } from "@anthropic-ai/sdk/helpers/zod";
import { GoogleGenAI } from "@google/genai";
import OpenAI from "openai";
import { zodResponseFormat, zodTextFormat } from "openai/helpers/zod";
import { z } from "zod";
import { apiKey, parameters, question, stock, system } from "./task.mjs";

function openaiChat(url) {
  const { completions } = new OpenAI({ baseURL: `${url}/v1`, apiKey }).chat;
  return async ({ model, stream, schema, useTool }) => {
    const messages = [
      { role: "system", content: system },
      { role: "user", content: question },
    ];
    const request = {
      ...{ model, messages, response_format: schema && zodResponseFormat(schema, "ticket") },
      tools: useTool && [{ type: "function", function: { ...stock, parameters } }],
    };
    for (;;) {
      const { choices, usage } = await (stream
        ? completions.stream({ ...request, stream_options: { include_usage: true } }).finalChatCompletion()
        : completions[schema ? "parse" : "create"](request));
      const { message } = choices[0];
      if (!message.tool_calls?.length) {
        return {
          text: message.content,
          object: message.parsed,
          usage: [usage.prompt_tokens, usage.completion_tokens],
        };
      }
      messages.push(message);
      for (const call of message.tool_calls) {
        messages.push({
          role: "tool",
          tool_call_id: call.id,
          content: useTool(JSON.parse(call.function.arguments)),
        });
      }
    }
  };
}

function openaiResponses(url) {
  const { responses } = new OpenAI({ baseURL: `${url}/v1`, apiKey });
  return async ({ model, stream, schema, useTool }) => {
    const input = [{ role: "user", content: question }];
    const request = {
      ...{ model, input, instructions: system, text: schema && { format: zodTextFormat(schema, "ticket") } },
      tools: useTool && [{ type: "function", ...stock, parameters }],
    };
    for (;;) {
      const { output, output_parsed, usage } = await (stream
        ? responses.stream(request).finalResponse()
        : responses[schema ? "parse" : "create"](request));
      const calls = output.filter((item) => item.type === "function_call");
      if (calls.length === 0) {
        const text = output.flatMap((item) => (item.type === "message" ? item.content[0].text : [])).join("");
        return { text, object: output_parsed, usage: [usage.input_tokens, usage.output_tokens] };
      }
      input.push(...output);
      for (const { call_id, ...call } of calls) {
        input.push({ type: "function_call_output", call_id, output: useTool(JSON.parse(call.arguments)) });
      }
    }
  };
}

function anthropic(url) {
  const client = new Anthropic({ baseURL: url, apiKey });
  return async ({ model, stream, schema, useTool }) => {
    const messages = [{ role: "user", content: question }];
    const request = {
      ...{
        model,
        messages,
        system,
        max_tokens: 1000,
        output_config: schema && { format: zodOutputFormat(schema) },
      },
      tools: useTool && [{ ...stock, input_schema: parameters }],
    };
    for (;;) {
      const { content, parsed_output, usage } = await (stream
        ? client.messages.stream(request).finalMessage()
        : client.messages[schema ? "parse" : "create"](request));
      const calls = content.filter((block) => block.type === "tool_use");
      if (calls.length === 0) {
        const text = content.map((block) => block.text ?? "").join("");
        return { text, object: parsed_output, usage: [usage.input_tokens, usage.output_tokens] };
      }
      const results = calls.map(({ id, input }) => ({
        type: "tool_result",
        tool_use_id: id,
        content: useTool(input),
      }));
      messages.push({ role: "assistant", content }, { role: "user", content: results });
    }
  };
}

const google = (options) => (url) => {
  const { chats } = new GoogleGenAI({ apiKey, httpOptions: { baseUrl: url }, ...options });
  return async ({ model, stream, schema, useTool }) => {
    const config = {
      systemInstruction: system,
      ...(schema && { responseMimeType: "application/json", responseJsonSchema: z.toJSONSchema(schema) }),
      tools: useTool && [{ functionDeclarations: [{ ...stock, parameters }] }],
    };
    const chat = chats.create({ model, config });
    for (let message = question; ;) {
      const chunks = [];
      if (stream) for await (const chunk of await chat.sendMessageStream({ message })) chunks.push(chunk);
      else chunks.push(await chat.sendMessage({ message }));
      const parts = chunks.flatMap((chunk) => chunk.candidates[0].content.parts);
      const calls = parts.flatMap((part) => part.functionCall ?? []);
      if (calls.length === 0) {
        const text = parts.map((part) => (part.thought ? "" : part.text)).join("");
        const usage = chunks.at(-1).usageMetadata;
        return {
          text,
          object: schema?.parse(JSON.parse(text)),
          usage: [usage.promptTokenCount, usage.candidatesTokenCount],
        };
      }
      message = calls.map(({ id, name, args }) => ({
        functionResponse: { id, name, response: { output: useTool(args) } },
      }));
    }
  };
};

/** Each takes Backstop's URL and gives `ask`. */
export const callers = {
  "openai, chat": openaiChat,
  "openai, Responses": openaiResponses,
  "@anthropic-ai/sdk": anthropic,
  "@google/genai": google({}),
  "@google/genai, Vertex": google({ vertexai: true }),
};
