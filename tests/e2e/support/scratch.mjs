import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

/** A folder that is removed when the test ends. `write` gives the file's path, and writes an object as JSON. */
export function scratchFolder(t) {
  const path = mkdtempSync(join(tmpdir(), "backstop-files-"));
  t.after(() => rmSync(path, { recursive: true, force: true }));
  const write = (name, content) => {
    writeFileSync(join(path, name), typeof content === "string" ? content : JSON.stringify(content));
    return join(path, name);
  };
  return { path, write };
}
