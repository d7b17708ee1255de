// Starts the llama.cpp that scripts/install-llama put in $BACKSTOP_LLAMA, on loopback and on one thread.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { waitFor } from "../support/wait.mjs";

export const llamaHome = process.env.BACKSTOP_LLAMA;

export async function startLlama(model, options) {
  const all = `--host 127.0.0.1 --port 0 --threads 1 ${options}`.split(" ");
  const server = spawn(`${llamaHome}/bin/llama-server`, ["--model", `${llamaHome}/${model}`, ...all], {
    stdio: ["ignore", "ignore", "pipe"],
    env: { ...process.env, MKL_NUM_THREADS: "1" },
  });
  const exited = once(server, "close");
  process.on("exit", () => server.kill());
  let log = "";
  server.stderr.on("data", (text) => (log += text));
  const [, url] = await waitFor(
    () => log.match(/server is listening on (\S+)\s/),
    "llama-server to start",
    120_000,
  );
  return {
    url,
    async stop() {
      server.kill();
      await exited;
    },
  };
}
