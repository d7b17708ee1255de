// LangChain.js against every provider API.
import { langchain } from "./sdks/langchain.mjs";
import { declareCallers } from "./sdks/scenarios.mjs";

// Its OpenAI and Anthropic models keep no field that they do not know.
const dropped = {
  "OpenAI chat": ["gemini", "anthropic", "bedrock"],
  "OpenAI Responses": ["gemini"],
  Anthropic: ["gemini"],
  Google: ["anthropic", "bedrock"],
};
declareCallers("LangChain, ", langchain, (name) => ({ dropsSignatures: dropped[name] }));
