// Runs the real binary: $BACKSTOP_BIN, or else build/release/backstop.
//
//   const proxy = await startBackstop({ providers: { p: { type: "openai", base_url: mock.url } } }, { t });
//   const reply = await proxy.post("/v1/chat/completions", { model: "p/m", messages });
//   const line = await proxy.logOf(reply.headers);
//
// With `t`, the process is stopped when that test ends; without it, call `stop()`. Stopping fails the test if
// the process crashed or a sanitizer spoke. The process sees no provider key and no proxy variable of the
// surrounding environment, only those in `env`.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { mkdtempSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { waitFor } from "./wait.mjs";

export const projectRoot = fileURLToPath(new URL("../../..", import.meta.url));
export const binary = resolve(projectRoot, process.env.BACKSTOP_BIN ?? "build/release/backstop");

const inherited = /^(PATH|TMPDIR|LANG|LD_LIBRARY_PATH|\w+SAN_\w+|LLVM_PROFILE_FILE|GCOV_\w+)$/;
const sanitizerReport = /\w+Sanitizer|runtime error:/;

const running = new Set();
process.on("exit", () => running.forEach((child) => child.kill("SIGKILL")));

export class BackstopProcess {
  /** The lines of standard output, as text, and those of them that are JSON objects, parsed. */
  lines = [];
  log = [];
  stderr = "";
  /** `{ code, signal }` once the process has ended; `exited` resolves to the same. */
  exit;
  /** Such as http://127.0.0.1:41234, after `listening()`. */
  url;

  /** `wrap` is a command to run the binary under, such as ["prlimit", "--nofile=64"]. */
  constructor(args, { env = {}, cwd, wrap = [], input } = {}) {
    this.directory = mkdtempSync(join(tmpdir(), "backstop-test-"));
    const kept = Object.fromEntries(Object.entries(process.env).filter(([name]) => inherited.test(name)));
    const [command, ...rest] = [...wrap, binary, ...(typeof args === "function" ? args(this) : args)];
    this.child = spawn(command, rest, {
      cwd: cwd ?? this.directory,
      env: { ...kept, HOME: this.directory, ...env },
      stdio: [input === undefined ? "ignore" : "pipe", "pipe", "pipe"],
    });
    this.pid = this.child.pid;
    running.add(this.child);
    this.child.stdin?.end(input);
    createInterface({ input: this.child.stdout }).on("line", (line) => this.#collect(line));
    this.child.stderr.setEncoding("utf8").on("data", (text) => (this.stderr += text));
    this.child.on("error", (error) => (this.stderr += error.message));
    this.exited = new Promise((done) => {
      this.child.on("close", (code, signal) => {
        running.delete(this.child);
        done((this.exit = { code, signal }));
      });
    });
  }

  #collect(line) {
    this.lines.push(line);
    try {
      if (line.startsWith("{")) this.log.push(JSON.parse(line));
    } catch {
      // Commands other than `serve` print for people.
    }
  }

  get configFile() {
    return join(this.directory, "backstop.yaml");
  }

  /** Replaces the config file in one step. An object is written as JSON, which is YAML too. */
  writeConfig(config) {
    const draft = `${this.configFile}.new`;
    writeFileSync(draft, typeof config === "string" ? config : JSON.stringify(config, null, 2));
    renameSync(draft, this.configFile);
    return this.configFile;
  }

  /** Like `waitFor`, but gives up at once if the process ends. */
  until(condition, what) {
    return waitFor(() => {
      const value = condition();
      assert.ok(value || !this.exit, `backstop ended before ${what}: ${this.stderr}`);
      return value;
    }, what);
  }

  /** The first log line, past or future, that `matches`. */
  waitForLog(matches) {
    return this.until(() => this.log.find(matches), `a log line with ${matches}`);
  }

  /** The log line of the request that was answered with these headers. */
  logOf(headers) {
    const id = headers.get("x-backstop-request-id");
    assert.ok(id, "the reply has no request id");
    return this.waitForLog((line) => line.attempts && Object.values(line).includes(id));
  }

  async listening() {
    this.url = (await this.waitForLog((line) => line.event === "listening")).message;
    return this;
  }

  /** `fetch` with a JSON body; a string or a buffer goes as it is. */
  post(path, body, { headers, ...options } = {}) {
    return fetch(this.url + path, {
      method: "POST",
      headers: { "content-type": "application/json", ...headers },
      body: typeof body === "string" || body instanceof Uint8Array ? body : JSON.stringify(body),
      ...options,
    });
  }

  signal(name) {
    this.child.kill(name);
  }

  /** Waits for the end, and fails on a crash or a sanitizer's report. */
  async finish() {
    await this.exited;
    rmSync(this.directory, { recursive: true, force: true });
    assert.doesNotMatch(this.stderr, sanitizerReport);
    assert.equal(this.exit.signal, null, `backstop died of ${this.exit.signal}: ${this.stderr}`);
  }

  /** Sends SIGTERM and expects a clean exit. It may be called more than once. */
  async stop() {
    this.signal("SIGTERM");
    const lastResort = setTimeout(() => this.signal("SIGKILL"), 40_000);
    await this.finish().finally(() => clearTimeout(lastResort));
    assert.equal(this.exit.code, 0, this.stderr);
  }
}

/** Starts a command that keeps running; `args` may be a function of the process, to write files first. */
export function spawnBackstop(args, { t, ...options } = {}) {
  const started = new BackstopProcess(args, options);
  t?.after(() => started.stop());
  return started;
}

/**
 * Starts `backstop serve` on a free port. `config` is YAML text, an object, or null for no file.
 * `listen: null` leaves the address to the config.
 */
export function startBackstop(config, { listen = "127.0.0.1:0", args = [], ...options } = {}) {
  const command = (proxy) => [
    "serve",
    ...(config === null ? [] : ["--config", proxy.writeConfig(config)]),
    ...(listen === null ? [] : ["--listen", listen]),
    ...args,
  ];
  return spawnBackstop(command, options).listening();
}

/** Runs a command to its end and gives `{ code, stdout, stderr }`. `config` is passed with --config. */
export async function runBackstop(args, { config, ...options } = {}) {
  const command = (run) => (config === undefined ? args : [...args, "--config", run.writeConfig(config)]);
  const run = new BackstopProcess(command, options);
  await run.finish();
  return { code: run.exit.code, stdout: run.lines.map((line) => `${line}\n`).join(""), stderr: run.stderr };
}
