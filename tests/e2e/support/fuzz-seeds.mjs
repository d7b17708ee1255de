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

// What no unit test holds as one literal.
const head = (...parts) => `${parts.join("\r\n")}\r\n\r\n`;
const xml = "<ErrorResponse><Error><Code>a&amp;b</Code></Error></ErrorResponse>";
for (const input of [
  head(
    "POST /v1/x?key=a%20b HTTP/1.1",
    "transfer-encoding: chunked",
    `traceparent: 00-${"1a".repeat(16)}-${"2b".repeat(8)}-01`,
    ...["timeout: 1m30s", "attempts: 2", "hold: never", "route: a"].map((line) => `x-backstop-${line}`),
    "x-stainless-timeout: 60",
  ) + head("2", "{}", "0"),
  head(
    "HTTP/1.1 429 Too Many Requests",
    "retry-after: Wed, 21 Oct 2015 07:28:00 GMT",
    ...["limit-requests: 60", "remaining-requests: 1", "reset-requests: 6s"].map(
      (line) => `x-ratelimit-${line}`,
    ),
    `content-length: ${xml.length}`,
  ) + xml,
  '{"version":2,"id":"a","route":"r","request":{"path":"/","headers":[["a","b"]],"body":"{}"}}\n{"id":"a"}',
  '\n{"value":[{"a":"x\\n","b":null},{"a":null,"b":1.5}]}',
  '1\n{"value":[{"key":"k","value":[{"key":"\\u00e9","value":1}]}]}',
  '12\n{"a":"{\\"k\\":[1]}","b":["x",2]}',
  '123\n{"value":{"b":{"a":"x"}}}',
])
  inputs.add(input);

const folder = process.argv[2];
rmSync(folder, { recursive: true, force: true });
mkdirSync(join(folder, "inputs"), { recursive: true });
[...inputs].forEach((input, index) => writeFileSync(join(folder, "inputs", String(index)), input));
const words = new Set(
  matchesUnder(/"([\w$./-]{2,40})"/g, "src/schema", "src/dialect", "src/config", "src/policy"),
);
writeFileSync(join(folder, "words"), [...words].map((word) => `"${word}"\n"\\"${word}\\":"\n`).join(""));
