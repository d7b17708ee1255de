// Run through scripts/bench. Prints Markdown tables.
import { cpus } from "node:os";
import * as cpu from "./cpu.mjs";
import * as limits from "./limits.mjs";
import * as neighbours from "./neighbours.mjs";
import { options } from "./options.mjs";
import * as resources from "./resources.mjs";
import * as wide from "./wide.mjs";

const parts = { ...cpu, ...limits, ...neighbours, ...resources, ...wide };
if (!options.parts.every((name) => name in parts)) {
  console.error(`Choose from: ${Object.keys(parts).join(", ")}`);
  process.exit(2);
}
console.log(`${cpus()[0].model}, ${cpus().length} CPUs`);
for (const name of options.parts) await parts[name]();
