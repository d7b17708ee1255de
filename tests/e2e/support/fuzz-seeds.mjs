// Gives the fuzzers a start: inputs from the unit tests and sample configs, and the words that the source knows.
//   node fuzz-seeds.mjs FOLDER
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";

const textsUnder = (folder) =>
  readdirSync(folder, { withFileTypes: true }).flatMap((entry) => {
    const path = join(folder, entry.name);
    return entry.isDirectory() ? textsUnder(path) : [readFileSync(path, "utf8")];
  });
const matchesUnder = (pattern, ...folders) =>
  folders.flatMap(textsUnder).flatMap((text) => [...text.matchAll(pattern)].map((match) => match.at(-1)));

const literals = matchesUnder(
  /R"(\w*)\((.*?)\)\1"/gs,
  "tests/core",
  "tests/schema",
  "tests/dialect",
  "tests/config",
);
const lines = literals.map((text) => text.replace(/\n\s*/g, ""));
const inputs = new Set([...textsUnder("config"), ...literals]);
lines.forEach((line, index) => {
  inputs.add(lines.slice(index, index + 2).join("\n"));
  // Some targets read a dialect from the first byte, and settings from the second.
  for (const first of "012345") {
    inputs
      .add(`${first}a${line}`)
      .add(first + lines.slice(index, index + 6).join("\n"))
      .add(first + line);
  }
});

const folder = process.argv[2];
rmSync(folder, { recursive: true, force: true });
mkdirSync(join(folder, "inputs"), { recursive: true });
[...inputs].forEach((input, index) => writeFileSync(join(folder, "inputs", String(index)), input));
const words = new Set(matchesUnder(/"([\w$./-]{2,40})"/g, "src/schema", "src/dialect", "src/config"));
writeFileSync(join(folder, "words"), [...words].map((word) => `"${word}"\n"\\"${word}\\":"\n`).join(""));
