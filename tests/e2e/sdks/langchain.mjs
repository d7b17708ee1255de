// LangChain.js as a caller; callers.mjs says what a caller is.
import { webcrypto } from "node:crypto";
import { ChatAnthropic } from "@langchain/anthropic";
import { HumanMessage, SystemMessage, ToolMessage } from "@langchain/core/messages";
import { ChatGoogleGenerativeAI } from "@langchain/google-genai";
import { ChatOpenAI } from "@langchain/openai";
import { apiKey, question, stock, stockInput, system } from "./task.mjs";

globalThis.crypto ??= webcrypto; // which Node 18 lacks

async function streamed(runnable, messages, join) {
  let whole;
  for await (const chunk of await runnable.stream(messages)) whole = whole ? join(whole, chunk) : chunk;
  return whole;
}

// Its six retries take a minute or two, so a test that wants them asks for them.
const caller =
  (modelAt) =>
  (url) =>
  async ({ model, stream, schema, useTool, maxRetries = 0 }) => {
    const chat = modelAt(url, { model, apiKey, maxRetries });
    const messages = [new SystemMessage(system), new HumanMessage(question)];
    if (schema) {
      const runnable = chat.withStructuredOutput(schema, { name: "json" });
      return {
        object: await (stream ? streamed(runnable, messages, (_, last) => last) : runnable.invoke(messages)),
      };
    }
    const runnable = useTool ? chat.bindTools([{ ...stock, schema: stockInput }]) : chat;
    for (;;) {
      const message = await (stream
        ? streamed(runnable, messages, (first, next) => first.concat(next))
        : runnable.invoke(messages));
      if (message.tool_calls.length === 0) {
        const { input_tokens, output_tokens } = message.usage_metadata;
        return { text: message.text, usage: [input_tokens, output_tokens] };
      }
      messages.push(message);
      for (const { id, name, args } of message.tool_calls) {
        messages.push(new ToolMessage({ tool_call_id: id, name, content: useTool(args) }));
      }
    }
  };

const openai = (useResponsesApi) => (url, fields) =>
  new ChatOpenAI({ ...fields, useResponsesApi, configuration: { baseURL: `${url}/v1` } });

function google(url, fields) {
  const chat = new ChatGoogleGenerativeAI({ ...fields, baseUrl: url });
  // Google's old SDK also gives each stream as a promise, which LangChain leaves unhandled when it breaks.
  const start = chat.client.generateContentStream.bind(chat.client);
  chat.client.generateContentStream = async (...request) => {
    const result = await start(...request);
    result.response.catch(() => {});
    return result;
  };
  return chat;
}

export const langchain = {
  "OpenAI chat": caller(openai(false)),
  "OpenAI Responses": caller(openai(true)),
  Anthropic: caller((url, fields) => new ChatAnthropic({ ...fields, anthropicApiUrl: url })),
  Google: Object.assign(caller(google), { ignoresErrors: true }),
};
