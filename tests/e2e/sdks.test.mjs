// The providers' own JavaScript SDKs against every provider API.
import { callers } from "./sdks/callers.mjs";
import { declareCallers } from "./sdks/scenarios.mjs";

declareCallers("", callers);
