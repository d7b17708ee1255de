// A redis-server of the test's own, on a free loopback port. It keeps nothing on disk.
//
//   const redis = await startRedis({ t });
//   await redis.stop(); await redis.start();   // empty, on the same port
//
// `args` are further options. With `tls: { keyFile, certFile }` it speaks only TLS.
import { spawn } from "node:child_process";
import { once } from "node:events";
import net from "node:net";
import { tmpdir } from "node:os";
import { waitFor } from "./wait.mjs";

const running = new Set();
process.on("exit", () => running.forEach((child) => child.kill("SIGKILL")));

export async function startRedis({ t, args = [], tls } = {}) {
  const probe = net.createServer();
  await once(probe.listen(0, "127.0.0.1"), "listening");
  const { port } = probe.address();
  await once(probe.close(), "close");

  const where = tls
    ? [
        ...["--port", 0, "--tls-port", port, "--tls-auth-clients", "no"],
        ...["--tls-key-file", tls.keyFile, "--tls-cert-file", tls.certFile],
      ]
    : ["--port", port];
  let child;
  const redis = {
    port,
    url: `${tls ? "rediss" : "redis"}://127.0.0.1:${port}`,
    get pid() {
      return child.pid;
    },
    signal: (name) => child.kill(name),
    async start() {
      child = spawn("redis-server", ["--bind", "127.0.0.1", "--save", "", ...where, ...args], {
        cwd: tmpdir(),
      });
      running.add(child);
      await once(child, "spawn");
      let output = "";
      child.stdout.on("data", (text) => (output += text));
      await waitFor(() => output.includes("Ready to accept") || child.exitCode !== null, "redis-server");
      if (child.exitCode !== null) throw new Error(`redis-server did not start: ${output}`);
    },
    async stop() {
      if (running.delete(child) && child.kill("SIGKILL")) await once(child, "exit");
    },
  };
  t?.after(() => redis.stop());
  await redis.start();
  return redis;
}
