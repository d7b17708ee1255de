// Versions 7 and 6 of the Vercel AI SDK as callers; callers.mjs says what a caller is.
import * as anthropic7 from "@ai-sdk/anthropic";
import * as google7 from "@ai-sdk/google";
import * as vertex7 from "@ai-sdk/google-vertex";
import * as openai7 from "@ai-sdk/openai";
import * as ai7 from "ai";
import * as ai6 from "ai-6";
import * as anthropic6 from "ai-6-anthropic";
import * as google6 from "ai-6-google";
import * as vertex6 from "ai-6-google-vertex";
import * as openai6 from "ai-6-openai";
import { apiKey, question, stock, stockInput, system } from "./task.mjs";

globalThis.AI_SDK_LOG_WARNINGS = false;

const caller = (ai, providerAt) => (url) => {
  const provider = providerAt(url);
  const ask = async ({ model, stream, schema, useTool, ...settings }) => {
    // Its streams report a failure here, in place of throwing it.
    let failure;
    const request = {
      ...{ model: provider(model), system, prompt: question, schema, ...settings },
      ...(useTool && {
        tools: { stock: ai.tool({ ...stock, inputSchema: stockInput, execute: useTool }) },
        stopWhen: ai.stepCountIs(5),
      }),
      onError: ({ error }) => (failure ??= error),
    };
    const [whole, streamed] = schema
      ? [ai.generateObject, ai.streamObject]
      : [ai.generateText, ai.streamText];
    const result = stream ? streamed(request) : await whole(request);
    try {
      if (stream) for await (const part of result.fullStream) failure ??= part.error;
    } catch (error) {
      failure ??= error;
    }
    if (failure) throw failure;
    const { inputTokens, outputTokens } = await result.usage;
    return { text: await result.text, object: await result.object, usage: [inputTokens, outputTokens] };
  };
  /** As most programs read a stream, with no look at its error parts. */
  ask.textOnly = async (model) => {
    let text = "";
    const { textStream } = ai.streamText({ model: provider(model), prompt: question, onError() {} });
    for await (const piece of textStream) text += piece;
    return text;
  };
  return ask;
};

const vertexPath = "v1beta1/projects/p/locations/global/publishers/google";
const token = { googleAuthOptions: { authClient: { getAccessToken: async () => ({ token: apiKey }) } } };

function callersOf(ai, { createOpenAI, createAnthropic, createGoogleGenerativeAI, createVertex }) {
  return {
    "OpenAI chat": caller(ai, (url) => createOpenAI({ baseURL: `${url}/v1`, apiKey }).chat),
    "OpenAI Responses": caller(ai, (url) => createOpenAI({ baseURL: `${url}/v1`, apiKey })),
    Anthropic: caller(ai, (url) => createAnthropic({ baseURL: `${url}/v1`, apiKey })),
    Google: caller(ai, (url) => createGoogleGenerativeAI({ baseURL: `${url}/v1beta`, apiKey })),
    Vertex: caller(ai, (url) =>
      createVertex({ baseURL: `${url}/${vertexPath}`, project: "p", location: "global", ...token }),
    ),
  };
}

export const version7 = callersOf(ai7, { ...openai7, ...anthropic7, ...google7, ...vertex7 });
export const version6 = callersOf(ai6, { ...openai6, ...anthropic6, ...google6, ...vertex6 });
version6.Google.ignoresErrors = version6.Vertex.ignoresErrors = true;

/** The options of `declareScenarios` for one of these callers. */
export function scenarioOptions(name, version) {
  // It sends only references to what OpenAI itself has stored, which no other provider can follow.
  const unstored = { providerOptions: { openai: { store: false } } };
  // It keeps no field that it does not know, so Gemini gets the placeholder and Claude no thinking. Version 6
  // also drops a Gemini thought that is only a signature.
  const isGoogle = /Google|Vertex/.test(name);
  const dropsClaudes = name.endsWith("chat") || (isGoogle && version === 6);
  return {
    loopSettings: (route) => (name === "OpenAI Responses" && route.includes("responses") ? unstored : {}),
    dropsSignatures: [...(isGoogle ? [] : ["gemini"]), ...(dropsClaudes ? ["anthropic", "bedrock"] : [])],
  };
}
