// Limits and budgets that replicas share through a real redis-server.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import net from "node:net";
import { join } from "node:path";
import { describe, test } from "node:test";
import {
  budgetOf,
  call,
  crowd,
  isRefusal,
  keyOf,
  remaining,
  startMeteredProvider,
  successesIn,
  tokensPerAnswer,
} from "./support/budgets.mjs";
import { runBackstop, startBackstop, waitFor } from "./support/index.mjs";
import { startRedis } from "./support/redis.mjs";
import { scratchFolder } from "./support/scratch.mjs";

const configFor = (provider, store, team) => ({
  threads: 1,
  providers: { p: provider },
  store,
  clients: { team: { key: keyOf("team"), ...team } },
});
const startReplicas = (t, config, length = 3) =>
  Promise.all(Array.from({ length }, () => startBackstop(config, { t })));
const allAgreeOn = (replicas, name, expected) =>
  Promise.all(
    replicas.map((replica) =>
      waitFor(async () => (await remaining(replica, name)) === expected, `${name} to be ${expected}`),
    ),
  );
const eventsOf = (replica, name) => replica.log.filter((line) => line.event === name).length;
const assertWithin = (value, least, most) => assert.ok(value >= least && value <= most, `it is ${value}`);

describe("three replicas", () => {
  test("200 callers use a budget up", async (t) => {
    const [mock, redis] = await Promise.all([startMeteredProvider(t, 30), startRedis({ t })]);
    const replicas = await startReplicas(
      t,
      configFor(mock.config, redis.url, { budget: budgetOf({ tokens: 40_000 }) }),
    );
    const replies = await crowd(replicas, 200, isRefusal, { max_tokens: 4000 });
    assertWithin(successesIn(replies) * tokensPerAnswer, 36_000, 42_000);
    t.diagnostic(`${successesIn(replies)} answers of 400`);
  });

  test("200 callers keep to a rate", async (t) => {
    const [mock, redis] = await Promise.all([startMeteredProvider(t, 30), startRedis({ t })]);
    const replicas = await startReplicas(
      t,
      configFor(mock.config, redis.url, { limits: { requests_per_minute: 400 } }),
    );
    const answers = successesIn(await crowd(replicas, 200, isRefusal));
    assertWithin(answers, 360, 440);
    t.diagnostic(`${answers} answers of 400`);
  });

  test("share a provider's limits", async (t) => {
    const [mock, redis] = await Promise.all([startMeteredProvider(t, 30), startRedis({ t })]);
    const replicas = await startReplicas(
      t,
      configFor({ ...mock.config, limits: { concurrent: 2 } }, redis.url),
    );
    assert.equal(successesIn(await crowd(replicas, 30, () => true)), 30);
    assertWithin(mock.mostAtOnce, 1, 2);

    const paced = configFor({ ...mock.config, limits: { requests_per_minute: 1800 } }, redis.url);
    for (const replica of replicas) {
      replica.writeConfig(paced);
      replica.signal("SIGHUP");
      await replica.waitForLog((line) => line.event === "reloaded");
    }
    const began = performance.now();
    assert.equal(successesIn(await crowd(replicas, 75, () => true)), 75);
    // Alone, each would be done in a third of the 2.5 s. A slow machine can only lengthen it.
    assert.ok(performance.now() - began > 1900);
    t.diagnostic(`75 calls at 30 a second took ${Math.round(performance.now() - began)} ms`);
  });
});

describe("faults", { concurrency: true }, () => {
  test("what a killed replica held comes back", async (t) => {
    const [mock, redis] = await Promise.all([startMeteredProvider(t), startRedis({ t })]);
    const config = configFor(mock.config, redis.url, { limits: { concurrent: 1 } });
    const [doomed, survivor] = await Promise.all([startBackstop(config), startBackstop(config, { t })]);
    const cut = assert.rejects(call(doomed, { model: "hang" }));
    await allAgreeOn([survivor], "concurrent", 0);
    await waitFor(() => mock.requests.length === 1);
    doomed.signal("SIGKILL");
    await Promise.all([cut, assert.rejects(doomed.finish())]);
    await allAgreeOn([survivor], "concurrent", 1);
    assert.equal((await call(survivor)).status, 200);
  });

  test("no request fails and the totals are right when the store freezes, stops and comes back empty", async (t) => {
    const [mock, redis] = await Promise.all([startMeteredProvider(t, 50), startRedis({ t })]);
    const config = configFor(mock.config, redis.url, { budget: budgetOf({ tokens: 1e9 }) });
    const [gone, ...replicas] = await startReplicas(t, config);
    await call(gone);
    await gone.stop();
    await allAgreeOn(replicas, "budget_tokens", 1e9 - tokensPerAnswer);

    let isOver = false;
    const load = crowd(replicas, 6, () => isOver);
    const allHaveSeen = (event, since) =>
      waitFor(() => replicas.every((one, i) => eventsOf(one, event) > since[i]));
    for (const [fault, cure] of [
      [() => redis.signal("SIGSTOP"), () => redis.signal("SIGCONT")],
      [() => redis.stop(), () => redis.start()],
    ]) {
      const before = replicas.map((replica) => eventsOf(replica, "store_recovered"));
      await fault();
      await allHaveSeen("store_failed", before);
      await cure();
      await allHaveSeen("store_recovered", before);
    }
    isOver = true;
    assert.deepEqual((await load).filter(isRefusal), []);
    const newcomer = await startBackstop(config, { t });
    await allAgreeOn([...replicas, newcomer], "budget_tokens", 1e9 - mock.requests.length * tokensPerAnswer);
  });

  test("nothing is charged twice when the store's replies are lost", async (t) => {
    const [mock, redis] = await Promise.all([startMeteredProvider(t, 20), startRedis({ t })]);
    let replies = 0;
    const lossy = net.createServer((replica) => {
      const store = net.connect(redis.port, "127.0.0.1");
      const close = () => [replica, store].forEach((socket) => socket.destroy());
      for (const socket of [replica, store]) socket.on("error", close).on("close", close);
      replica.pipe(store);
      store.on("data", (bytes) => (++replies % 3 === 0 ? close() : replica.write(bytes)));
    });
    await once(lossy.listen(0, "127.0.0.1").unref(), "listening");
    const config = (url) => configFor(mock.config, url, { budget: budgetOf({ tokens: 1e9 }) });
    const replicas = await Promise.all(
      [`redis://127.0.0.1:${lossy.address().port}`, redis.url].map((url) =>
        startBackstop(config(url), { t }),
      ),
    );
    await crowd(replicas, 4, () => replies > 15);
    await allAgreeOn(replicas, "budget_tokens", 1e9 - mock.requests.length * tokensPerAnswer);
  });

  test("a hard budget is not passed, with the store or without", async (t) => {
    const [mock, redis] = await Promise.all([startMeteredProvider(t, 5), startRedis({ t })]);
    const store = { url: redis.url, on_outage: "refuse" };
    const replicas = await startReplicas(
      t,
      configFor(mock.config, store, { budget: budgetOf({ tokens: 5050 }) }),
      2,
    );
    const fields = { max_tokens: 100 };
    await waitFor(async () => !isRefusal(await call(replicas[0], fields)));
    await redis.stop();
    await crowd(replicas, 6, isRefusal, fields);
    await waitFor(async () =>
      /while the store is unavailable/.test((await call(replicas[1], fields)).error?.message),
    );
    await redis.start();
    await Promise.all(
      replicas.map((replica) => replica.waitForLog((line) => line.event === "store_recovered")),
    );
    await crowd(replicas, 6, (reply) => reply.error?.code === "budget_exceeded", fields);
    assertWithin(mock.requests.length, 49, 50);
  });
});

describe("the store", () => {
  test("is reached with a password and TLS, and a wrong one of either is named", async (t) => {
    const folder = scratchFolder(t).path;
    const tls = { keyFile: join(folder, "key.pem"), certFile: join(folder, "cert.pem") };
    const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=store -addext";
    const files = ["-keyout", tls.keyFile, "-out", tls.certFile];
    execFileSync("openssl", [...request.split(" "), "subjectAltName=IP:127.0.0.1", ...files], {
      stdio: "ignore",
    });
    const password = "p@ss word/1";
    const mock = await startMeteredProvider(t);
    const redis = await startRedis({ t, tls, args: ["--requirepass", password] });
    const store = { url: `${redis.url}/3`, password, ca_file: tls.certFile };
    const config = (changes) =>
      configFor(mock.config, { ...store, ...changes }, { budget: budgetOf({ tokens: 1000 }) });

    const replicas = await startReplicas(t, config(), 2);
    await call(replicas[0]);
    await allAgreeOn(replicas, "budget_tokens", 900);
    for (const [changes, cause] of [
      [{ password: "not-the-password" }, /WRONGPASS/],
      [{ password: undefined }, /NOAUTH/],
      [{ ca_file: undefined }, /certificate was refused/],
    ]) {
      const { stderr } = await runBackstop(["serve", "--listen", "127.0.0.1:0"], { config: config(changes) });
      assert.match(stderr, cause);
      assert.doesNotMatch(stderr, /not-the-password|p@ss/);
    }
  });

  test("opens keys of version 1", async (t) => {
    const [mock, redis] = await Promise.all([startMeteredProvider(t), startRedis({ t })]);
    const sum = '{"until":4000000000,"tokens":250,"nanodollars":0}';
    const row = `7 ${Date.now()} {"spent":{"hour":${sum},"day":${sum},"month":${sum}},"requests":[[60000,4]]}`;
    const command = (...words) => execFileSync("redis-cli", ["-p", redis.port, ...words]);
    command("HSET", "backstop:v1:{client:team}:rows", "#epoch", "1.1", "#version", "7", "old", row);
    command("ZADD", "backstop:v1:{client:team}:order", "7", "old");
    const team = { budget: budgetOf({ tokens: 1000 }), limits: { requests_per_minute: 10 } };
    const replicas = await startReplicas(t, configFor(mock.config, redis.url, team), 1);
    await allAgreeOn(replicas, "budget_tokens", 750);
    await allAgreeOn(replicas, "requests_per_minute", 6);
  });
});
