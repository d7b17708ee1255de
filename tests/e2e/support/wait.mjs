// Tests wait for conditions and never for a fixed time, so that they hold on a loaded machine.
import { setTimeout as sleep } from "node:timers/promises";

export { sleep };

/** Resolves to the first truthy value of `condition`, which may be async. `what` names it if none comes. */
export async function waitFor(condition, what = String(condition), timeoutMs = 30_000) {
  const deadline = Date.now() + timeoutMs;
  for (let pause = 2; ; pause = Math.min(pause * 2, 50)) {
    const value = await condition();
    if (value) return value;
    if (Date.now() > deadline) throw new Error(`gave up waiting for ${what}`);
    await sleep(pause);
  }
}
