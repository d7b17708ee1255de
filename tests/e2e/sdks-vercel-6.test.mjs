// Version 6 of the Vercel AI SDK against every provider API.
import { declareCallers } from "./sdks/scenarios.mjs";
import { scenarioOptions, version6 } from "./sdks/vercel.mjs";

declareCallers("ai 6, ", version6, (name) => scenarioOptions(name, 6));
