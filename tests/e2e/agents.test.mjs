// Real agents in a tool loop whose provider fails midway. Optional: scripts/test-agents installs them, and names
// their directory in BACKSTOP_AGENTS.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdir, mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import { agents } from "./agents/agents.mjs";
import { apiNames, configFor, startProviders } from "./sdks/providers.mjs";
import { startBackstop, startMock } from "./support/index.mjs";

const options = { skip: !process.env.BACKSTOP_AGENTS && "BACKSTOP_AGENTS is not set" };
const answer = "The notes say that the tide is at noon.";

/** Gives what the agent printed. Whatever it would send beyond loopback goes to a proxy that refuses it. */
async function run(t, agent, url, home) {
  const wall = await startMock((_, response) => response.writeHead(403).end(), { t });
  const { command, env, files = {} } = agent.start({ url, prompt: "What do the notes say?" });
  const notes = { "work/a.txt": "first note", "work/b.txt": "second note" };
  for (const [name, text] of Object.entries({ ...files, ...notes })) {
    await mkdir(dirname(join(home, name)), { recursive: true });
    await writeFile(join(home, name), text);
  }
  const proxies = { HTTP_PROXY: wall.url, HTTPS_PROXY: wall.url, NO_PROXY: "127.0.0.1,localhost" };
  const running = promisify(execFile)(command[0], command.slice(1), {
    cwd: join(home, "work"),
    env: { PATH: process.env.PATH, HOME: home, ...proxies, ...env },
    timeout: 180_000,
  });
  running.child.stdin.end();
  return (await running).stdout;
}

for (const [name, agent] of Object.entries(agents)) {
  for (const fallback of apiNames.filter((api) => api !== agent.api)) {
    test(`${name} finishes its tool loop on ${fallback}`, options, async (t) => {
      const home = await mkdtemp(join(tmpdir(), "backstop-agent-"));
      t.after(() => rm(home, { recursive: true, force: true }));
      const providers = await startProviders({ unchecked: agent.api });
      t.after(() => providers.stop());
      const config = configFor(providers.url);
      const route = { ...config.routes[`${agent.api}-then-${fallback}`], builtin_tools: "drop" };
      const proxy = await startBackstop({ ...config, routes: { "*": route } }, { t });

      const path = (file) => join(home, "work", file);
      const first = [{ thinking: "A first.", text: "One moment.", calls: [agent.read(path("a.txt"))] }];
      const calls = [agent.read(path("b.txt")), ...(agent.create ? [agent.create("c.txt")] : [])];
      providers.play(({ api, results }) => {
        if (api === agent.api) return first.shift() ?? { status: 503 };
        return results.length === 1 ? { thinking: "Now the other.", calls } : { text: answer };
      });

      const printed = await providers.expectingValidRequests(() => run(t, agent, proxy.url, home));
      assert.ok(printed.includes(answer), printed);
      assert.match(providers.seen.at(-1).results.join(), /first note.*second note/s);
      if (agent.create) assert.equal(await readFile(path("c.txt"), "utf8"), "made\n");
    });
  }
}
