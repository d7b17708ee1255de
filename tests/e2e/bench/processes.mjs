// Starts the proxies and their upstreams. Nothing is pinned to a CPU.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import {
  mkdtempSync,
  openSync,
  readdirSync,
  readFileSync,
  rmSync,
  truncateSync,
  writeFileSync,
} from "node:fs";
import net from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { configFor } from "../sdks/providers.mjs";
import { binary } from "../support/backstop.mjs";
import { megabytesOf } from "../support/echo.mjs";
import { sleep } from "../support/wait.mjs";

export const scratch = mkdtempSync(join(tmpdir(), "backstop-bench-"));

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

export function run([program, ...args], options) {
  const child = spawn(program, args, options);
  children.add(child);
  child.on("exit", () => children.delete(child));
  return child;
}

async function freePort(wanted = 0) {
  const server = net.createServer();
  await once(server.listen(wanted, "127.0.0.1"), "listening");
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

const threadsOf = (pid) => readdirSync(`/proc/${pid}/task`).map((id) => `/proc/${pid}/task/${id}`);
const microsecondsOf = (thread) => parseInt(readFileSync(`${thread}/schedstat`, "utf8")) / 1000;

/** User and system time of all the threads of a process and of its workers. */
export function cpuMicrosecondsOf(pid) {
  let sum = 0;
  for (const thread of threadsOf(pid)) {
    sum += microsecondsOf(thread);
    for (const child of readFileSync(`${thread}/children`, "utf8").match(/\d+/g) ?? [])
      sum += cpuMicrosecondsOf(child);
  }
  return sum;
}

async function startServer(commandFor, wantedPort) {
  const port = await freePort(wantedPort);
  const log = scratchFile("");
  const command = commandFor(port, log);
  const began = performance.now();
  const child = run(command, { stdio: ["ignore", openSync(log, "a"), "inherit"] });
  while (!(await accepts(port))) {
    if (child.exitCode !== null) throw new Error(`${command[0]} did not start`);
    await sleep(1);
  }
  return {
    port,
    readyMs: performance.now() - began,
    url: `http://127.0.0.1:${port}`,
    cpuMicroseconds: () => cpuMicrosecondsOf(child.pid),
    threadMicroseconds: () => threadsOf(child.pid).map(microsecondsOf),
    residentMb: () => megabytesOf(child),
    async stop() {
      child.kill("SIGKILL");
      await once(child, "exit");
      truncateSync(log);
    },
  };
}

export const startSimulator = (wantedPort) =>
  startServer((port) => [binary, "simulate", "--listen", `127.0.0.1:${port}`], wantedPort);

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
export async function startProvider({ text, calls, paceMs, secure, port: wantedPort }) {
  const { caFile, tls } = secure ? certificate() : {};
  const script = fileURLToPath(new URL("provider.mjs", import.meta.url));
  const settings = scratchFile(JSON.stringify({ text, calls, paceMs, tls }));
  const provider = await startServer(
    (port) => [process.execPath, script, String(port), settings],
    wantedPort,
  );
  const config = configFor(secure ? provider.url.replace("http", "https") : provider.url);
  for (const entry of Object.values(config.providers)) entry.ca_file = caFile;
  return { ...provider, config, caFile };
}

export const startBackstop = (config) =>
  startServer((port) => [
    ...[binary, "serve", "--config"],
    scratchFile(JSON.stringify({ listen: `127.0.0.1:${port}`, threads: 1, ...config })),
  ]);

/** A plain keep-alive proxy, set up as one would for LLM calls: no temporary files, and streams unbuffered. */
export const startNginx = (upstream, { stream = false, caFile } = {}) =>
  startServer((port, log) => [
    ...["nginx", "-p", scratch, "-e", "stderr", "-c"],
    scratchFile(`
      daemon off; master_process off; pid nginx-${port}.pid;
      events { worker_connections 4096; }
      http {
        access_log ${log};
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
