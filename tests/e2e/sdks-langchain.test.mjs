// LangChain.js against every provider API.
import { langchain } from "./sdks/langchain.mjs";
import { declareCallers } from "./sdks/scenarios.mjs";

declareCallers("LangChain, ", langchain);
