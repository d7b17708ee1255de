// Version 7 of the Vercel AI SDK against every provider API.
import { declareCallers } from "./sdks/scenarios.mjs";
import { scenarioOptions, version7 } from "./sdks/vercel.mjs";

declareCallers("ai 7, ", version7, (name) => scenarioOptions(name, 7));
