// The package, and the configs that docker/ ships.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, dirname, join } from "node:path";
import { test } from "node:test";
import { binary, projectRoot, runBackstop, startBackstop } from "./support/index.mjs";
import { ask, findProgram, startModels } from "./support/operations.mjs";

const env = {
  GEMINI_API_KEY: "gemini-test-key",
  OPENAI_API_KEY: "openai-test-key",
  BACKSTOP_CLIENT_KEY: "client-test-key",
};
const read = (path) => readFileSync(join(projectRoot, path), "utf8");
const configMapIn = (path) => /backstop\.yaml: \|\n((?: {4}.*\n)+)/.exec(read(path))[1];

test("the configs for Compose and Kubernetes are valid", async () => {
  const manifests = ["sidecar", "service"].map((name) => configMapIn(`docker/kubernetes/${name}.yaml`));
  for (const config of [read("docker/config/backstop.yaml"), ...manifests]) {
    const { code, stdout, stderr } = await runBackstop(["check"], { config, env });
    assert.equal(code, 0, stderr);
    assert.match(stdout, /gemini\/gemini-3.7-flash/);
  }
});

const build = dirname(binary);
const canPackage = basename(build) === "release" && findProgram("dpkg-shlibdeps");

test(
  "the .deb names its libraries and serves outside the checkout",
  { skip: !canPackage && "needs the release build and dpkg-dev" },
  async (t) => {
    const folder = mkdtempSync(join(tmpdir(), "backstop-deb-"));
    t.after(() => rmSync(folder, { recursive: true }));
    const run = (program, ...args) =>
      execFileSync(program, args, { cwd: folder, env: { ...process.env, ...env }, encoding: "utf8" });
    run("cpack", "--config", join(build, "CPackConfig.cmake"));
    const deb = readdirSync(folder).find((name) => name.endsWith(".deb"));
    const depends = run("dpkg-deb", "--field", deb, "Depends");
    for (const name of ["ca-certificates", "libssl3", "libsimdjson", "libyaml-cpp"])
      assert.ok(depends.includes(name), depends);

    run("dpkg-deb", "--extract", deb, "root");
    const installed = join(folder, "root/usr/bin/backstop");
    assert.ok(run(installed, "--version").includes(run("dpkg-deb", "--field", deb, "Version")));
    assert.match(
      run(installed, "check", "--config", "root/usr/share/doc/backstop/examples/backstop.yaml"),
      /gemini/,
    );
    assert.ok(existsSync(join(folder, "root/usr/lib/systemd/system/backstop.service")));

    const mock = await startModels({}, { t });
    // The harness puts its own binary after `wrap`, where it becomes this shell's $1.
    const wrap = ["sh", "-c", 'shift; exec "$0" "$@"', installed];
    const proxy = await startBackstop({ providers: { p: mock.provider } }, { t, wrap });
    assert.equal((await ask(proxy, "p/m")).content, "m");
    assert.match(await (await fetch(`${proxy.url}/ui`)).text(), /<title>Backstop/);
  },
);
