// The large data sets are not part of the project: they lie in $BACKSTOP_TEST_DATA or ../shared/data.
//
//   test("every report", needsSharedData, () => { for (const report of sharedLines("reports.jsonl")) ... });
import { existsSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { projectRoot } from "./backstop.mjs";

export const sharedData = resolve(projectRoot, process.env.BACKSTOP_TEST_DATA ?? "../shared/data");

/** Options for `test` or `describe` that skip it, with the reason, where the data is absent. */
export const needsSharedData = { skip: !existsSync(sharedData) && `no test data at ${sharedData}` };

/** The objects of a .jsonl file; none where the data is absent. */
export function sharedLines(name) {
  if (needsSharedData.skip) return [];
  const lines = readFileSync(join(sharedData, name), "utf8").split("\n");
  return lines.filter(Boolean).map((line) => JSON.parse(line));
}
