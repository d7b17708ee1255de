// Run through scripts/bench. Prints Markdown tables.
import { cpus } from "node:os";
import * as targets from "./targets.mjs";
import * as wide from "./wide.mjs";

const parts = { ...targets, ...wide };
const chosen = process.argv.length > 2 ? process.argv.slice(2) : ["headline"];
if (!chosen.every((name) => name in parts)) {
  console.error(`Choose from: ${Object.keys(parts).join(", ")}`);
  process.exit(2);
}
console.log(`${cpus()[0].model}, ${cpus().length} CPUs`);
for (const name of chosen) await parts[name]();
