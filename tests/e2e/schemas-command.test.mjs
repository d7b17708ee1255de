// `backstop clean-schema`.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { BackstopProcess, runBackstop } from "./support/index.mjs";

const order = {
  properties: {
    title: { type: "string" },
    prices: { additionalProperties: { exclusiveMinimum: 0 } },
    note: { type: "string" },
  },
};

describe("clean-schema", () => {
  const cleanFile = async (bytes, ...args) => {
    const run = new BackstopProcess(({ directory }) => {
      writeFileSync(join(directory, "my schema.json"), bytes);
      return ["clean-schema", ...args, "my schema.json"];
    });
    await run.finish();
    return { code: run.exit.code, stdout: run.lines.join("\n"), stderr: run.stderr };
  };

  test("prints the schema, and apart from it the changes", async () => {
    const saved = `\uFEFF${JSON.stringify(order, null, 2).replaceAll("\n", "\r\n")}`;
    const { code, stdout, stderr } = await cleanFile(saved, "--for", "anthropic");
    assert.equal(code, 0, stderr);
    assert.deepEqual(Object.keys(JSON.parse(stdout).properties), ["title", "prices", "note"]);
    assert.match(stderr, /\$\.prices: a map is sent as a list/);
    assert.match(stderr, /\$\.prices\.\*: exclusiveMinimum moved to the description/);
  });

  test("takes each profile, a tool's schema and standard input", async () => {
    for (const profile of ["gemini", "gemini-openapi", "openai-strict", "anthropic", "generic"]) {
      const { stdout } = await runBackstop(["clean-schema", "--for", profile, "--tool", "-"], {
        input: '{"type":"string"}',
      });
      assert.deepEqual(JSON.parse(stdout).properties, { value: { type: "string" } });
    }
    assert.deepEqual(JSON.parse((await cleanFile(JSON.stringify(order), "--for", "prompt")).stdout), order);
  });

  test("says what is wrong with its input", async () => {
    for (const [bytes, profile, message] of [
      ["{}", "openai", /no profile "openai".*openai-strict/],
      ['{"type":', "gemini", /my schema\.json is not a JSON Schema/],
      [Buffer.from("\uFEFF{}", "utf16le"), "gemini", /UTF-16/],
    ]) {
      const { code, stdout, stderr } = await cleanFile(bytes, "--for", profile);
      assert.ok(code !== 0 && stdout === "");
      assert.match(stderr, message);
    }
    assert.match((await cleanFile('{"$ref":"a.json"}', "--for", "gemini")).stderr, /not enforced: #\/\$ref/);
  });
});
