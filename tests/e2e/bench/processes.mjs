// Starts the proxies and their upstreams. A proxy has the first CPU to itself; everything else has the last.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, openSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import net from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { configFor } from "../sdks/providers.mjs";
import { binary } from "../support/backstop.mjs";
import { sleep } from "../support/wait.mjs";

export const scratch = mkdtempSync(join(tmpdir(), "backstop-bench-"));
const allowed = readFileSync("/proc/self/status", "utf8")
  .match(/Cpus_allowed_list:\s*(.*)/)[1]
  .split(/[-,]/);
export const proxyCpu = allowed[0];
export const otherCpu = allowed.at(-1);
execFileSync("taskset", ["-acp", otherCpu, String(process.pid)]);

const children = new Set();
process.on("exit", () => {
  children.forEach((child) => child.kill("SIGKILL"));
  rmSync(scratch, { recursive: true, force: true });
});
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(1));

let files = 0;
export function scratchFile(text) {
  const path = join(scratch, String(files++));
  writeFileSync(path, text);
  return path;
}

export function run(cpu, command, options) {
  const child = spawn("taskset", ["-c", cpu, ...command], options);
  children.add(child);
  child.on("exit", () => children.delete(child));
  return child;
}

async function freePort() {
  const server = net.createServer();
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

const accepts = (port) =>
  new Promise((done) => {
    const socket = net
      .connect(port, "127.0.0.1", () => done(socket.destroy()))
      .on("error", () => done(false));
  });

async function startServer(cpu, commandFor) {
  const port = await freePort();
  const command = commandFor(port);
  const began = performance.now();
  const child = run(cpu, command, { stdio: ["ignore", openSync(scratchFile(""), "a"), "inherit"] });
  while (!(await accepts(port))) {
    if (child.exitCode !== null) throw new Error(`${command[0]} did not start`);
    await sleep(1);
  }
  const readyMs = performance.now() - began;
  const read = (file) => readFileSync(`/proc/${child.pid}/${file}`, "utf8");
  return {
    port,
    readyMs,
    url: `http://127.0.0.1:${port}`,
    /** User and system time of all its threads. */
    cpuMicroseconds: () =>
      readdirSync(`/proc/${child.pid}/task`).reduce(
        (sum, id) => sum + parseInt(read(`task/${id}/schedstat`)),
        0,
      ) / 1000,
    residentMb: () => Number(read("status").match(/VmRSS:\s*(\d+)/)[1]) / 1024,
    stop: () => (child.kill("SIGKILL"), once(child, "exit")),
  };
}

export const startSimulator = () =>
  startServer(otherCpu, (port) => [binary, "simulate", "--listen", `127.0.0.1:${port}`]);

function certificate() {
  const [key, caFile] = [scratchFile(""), scratchFile("")];
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=localhost";
  const names = ["-addext", "subjectAltName=DNS:localhost,IP:127.0.0.1"];
  execFileSync("openssl", [...request.split(" "), ...names, "-keyout", key, "-out", caFile], {
    stdio: "ignore",
  });
  return { caFile, tls: { key: readFileSync(key, "utf8"), cert: readFileSync(caFile, "utf8") } };
}

/** provider.mjs, with the `config` of a Backstop in front of it. */
export async function startProvider({ text, paceMs, secure }) {
  const { caFile, tls } = secure ? certificate() : {};
  const script = fileURLToPath(new URL("provider.mjs", import.meta.url));
  const settings = scratchFile(JSON.stringify({ text, paceMs, tls }));
  const provider = await startServer(otherCpu, (port) => [process.execPath, script, String(port), settings]);
  const config = configFor(secure ? provider.url.replace("http", "https") : provider.url);
  for (const entry of Object.values(config.providers)) entry.ca_file = caFile;
  return { ...provider, config, caFile };
}

export const startBackstop = (config) =>
  startServer(proxyCpu, (port) => [
    ...[binary, "serve", "--config"],
    scratchFile(JSON.stringify({ listen: `127.0.0.1:${port}`, threads: 1, ...config })),
  ]);

/** A plain keep-alive proxy, set up as one would for LLM calls: no temporary files, and streams unbuffered. */
export const startNginx = (upstream, { stream = false, caFile } = {}) =>
  startServer(proxyCpu, (port) => [
    ...["nginx", "-p", scratch, "-e", "stderr", "-c"],
    scratchFile(`
      daemon off; master_process off; pid nginx-${port}.pid;
      events { worker_connections 4096; }
      http {
        access_log access-${port}.log;
        keepalive_requests 100000000;
        client_max_body_size 64m; client_body_buffer_size 64m;
        ${["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((use) => `${use}_temp_path ${use};`).join(" ")}
        upstream provider { server 127.0.0.1:${upstream.port}; keepalive 512; keepalive_requests 100000000; }
        server {
          listen 127.0.0.1:${port};
          location / {
            proxy_pass ${caFile ? "https" : "http"}://provider;
            proxy_http_version 1.1; proxy_set_header Connection "";
            proxy_max_temp_file_size 0; proxy_buffering ${stream ? "off" : "on"};
            ${caFile ? `proxy_ssl_verify on; proxy_ssl_name localhost; proxy_ssl_trusted_certificate ${caFile};` : ""}
          }
        }
      }`),
  ]);
