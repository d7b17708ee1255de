// Stopping and reloading.
import assert from "node:assert/strict";
import { mkdirSync, renameSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import {
  beginStream,
  chatChunk,
  runBackstop,
  spawnBackstop,
  sse,
  startBackstop,
  waitFor,
} from "./support/index.mjs";
import { answer, ask, many, refuse, startModels, statsOf, statusOf } from "./support/operations.mjs";

const messages = [{ role: "user", content: "Hello" }];
const routedTo = (mock, model, rest) => ({
  providers: { p: mock.provider },
  routes: { work: [`p/${model}`] },
  ...rest,
});
const eventsOf = (proxy, event) => proxy.log.filter((line) => line.event === event);
const nthEvent = (proxy, event, number = 1) =>
  proxy.until(() => eventsOf(proxy, event)[number - 1], `${event} number ${number}`);
const arrival = (proxy, mock, count = 1) =>
  proxy.until(() => mock.requests.length >= count, "a provider call");

/** A handler that waits for `open()`. */
function gated(handler) {
  let open;
  const opened = new Promise((done) => (open = done));
  return Object.assign((request, response) => opened.then(() => handler(request, response)), { open });
}

const endsInShutdownError = /data: \{"error":.*"shutting_down".*\n\n$/;

describe("SIGTERM", () => {
  test("fails /readyz, finishes calls and streams in flight, logs them and ends", async (t) => {
    const slow = gated(answer("whole"));
    const rest = gated((request, response) =>
      response.end(sse(chatChunk({ content: " half" }, "stop")) + sse("[DONE]")),
    );
    const streamer = async (request, response) => {
      await beginStream(response, [chatChunk({ role: "assistant", content: "first" })]);
      await rest(request, response);
    };
    const mock = await startModels({ slow, streamer }, { t });
    const proxy = await startBackstop({ providers: { p: mock.provider }, threads: 2 }, { t });
    assert.equal(await statusOf(`${proxy.url}/readyz`), 200);
    const [call, stream] = [ask(proxy, "p/slow"), ask(proxy, "p/streamer", { stream: true })];
    await arrival(proxy, mock, 2);

    proxy.signal("SIGTERM");
    await nthEvent(proxy, "draining");
    assert.equal(await statusOf(`${proxy.url}/readyz`), 503);
    assert.equal(await statusOf(`${proxy.url}/healthz`), 200);
    slow.open();
    assert.equal((await call).content, "whole");
    assert.equal(proxy.exit, undefined);
    rest.open();
    assert.match((await stream).text, /first[^]* half[^]*\[DONE\]/);

    assert.deepEqual(await proxy.exited, { code: 0, signal: null });
    assert.deepEqual(
      eventsOf(proxy, "request").map((line) => line.status),
      [200, 200],
    );
    assert.equal(proxy.log.at(-1).event, "stopped");
  });

  test("lets a request in flight take its fallback", async (t) => {
    const first = gated(refuse(404));
    const mock = await startModels({ first }, { t });
    const proxy = await startBackstop(
      { providers: { p: mock.provider }, routes: { work: ["p/first", "p/second"] } },
      { t },
    );
    const call = ask(proxy, "work");
    await arrival(proxy, mock);
    proxy.signal("SIGTERM");
    await nthEvent(proxy, "draining");
    first.open();
    assert.equal((await call).content, "second");
    await proxy.exited;
  });

  test("sends all of a large reply to a caller who reads it late", async (t) => {
    const text = "x".repeat(20e6); // more than the kernel buffers
    const mock = await startModels({ large: answer(text) }, { t });
    const proxy = await startBackstop(
      { providers: { p: mock.provider }, defaults: { loop_detection: false } },
      { t },
    );
    const reply = await proxy.post("/v1/chat/completions", { model: "p/large", messages });
    proxy.signal("SIGTERM");
    assert.match((await nthEvent(proxy, "draining")).message, /^1 request/);
    assert.equal((await reply.json()).choices[0].message.content.length, text.length);
    await proxy.exited;
  });

  test("soon turns new requests away, in a way that SDKs retry", async (t) => {
    const slow = gated(answer("whole"));
    const mock = await startModels({ slow }, { t });
    const proxy = await startBackstop(routedTo(mock, "m", { limits: { drain: "10s" } }), { t });
    const call = ask(proxy, "p/slow");
    await arrival(proxy, mock);
    proxy.signal("SIGTERM");
    const refused = await waitFor(async () => {
      const reply = await ask(proxy, "work");
      return reply.status !== 200 && reply;
    });
    assert.deepEqual([refused.status, refused.headers.get("x-should-retry")], [503, null]);
    slow.open();
    assert.equal((await call).content, "whole");
    await proxy.exited;
  });

  test("breaks off, visibly, a stream that began while draining", async (t) => {
    const late = gated((request, response) => beginStream(response, [chatChunk({ content: "first" })]));
    const mock = await startModels({ late }, { t });
    const proxy = await startBackstop(routedTo(mock, "late"), { t });
    const call = proxy.post("/v1/chat/completions", { model: "work", messages, stream: true });
    await arrival(proxy, mock);
    proxy.signal("SIGTERM");
    await nthEvent(proxy, "draining");
    late.open();
    const reply = await call;
    proxy.signal("SIGTERM");
    assert.match(await reply.text(), endsInShutdownError);
    await proxy.exited;
  });

  for (const [when, limits, signals] of [
    ["limits.drain has passed", { drain: "200ms" }, 1],
    ["a second signal comes", { drain: "1h" }, 2],
  ]) {
    test(`breaks a stream off, visibly, when ${when}`, async (t) => {
      const stalled = (request, response) => beginStream(response, [chatChunk({ content: "first" })]);
      const mock = await startModels({ stalled }, { t });
      const proxy = await startBackstop(routedTo(mock, "stalled", { limits }), { t });
      const reply = await proxy.post("/v1/chat/completions", { model: "work", messages, stream: true });
      proxy.signal("SIGTERM");
      await nthEvent(proxy, "draining");
      if (signals === 2) proxy.signal("SIGTERM");
      assert.match(await reply.text(), endsInShutdownError);
      assert.equal((await proxy.exited).code, 0);
      assert.match(eventsOf(proxy, "stopped")[0].message, /^1 request/);
    });
  }
});

describe("reloading", () => {
  test("drops no request, and one in flight ends under the config it began with", async (t) => {
    const held = gated(answer("held"));
    const mock = await startModels({ held }, { t });
    const proxy = await startBackstop(routedTo(mock, "held", { threads: 2 }), { t });
    const early = ask(proxy, "work");
    await arrival(proxy, mock);
    const reload = async (number) => {
      proxy.writeConfig(routedTo(mock, `v${number}`, { threads: 2 }));
      proxy.signal("SIGHUP");
      await nthEvent(proxy, "reloaded", number);
    };
    await reload(1);

    let reloading = true;
    const replies = [];
    const load = many(4, 4, async () => {
      while (reloading && replies.length < 5000) replies.push(await ask(proxy, "work"));
    });
    for (let number = 2; number <= 8; ++number) {
      await reload(number);
      await proxy.until(() => replies.some(({ content }) => content === `v${number}`), "the new route");
    }
    reloading = false;
    await load;
    assert.deepEqual(new Set(replies.map(({ outcome }) => outcome)), new Set(["first_try"]));
    held.open();
    assert.equal((await early).content, "held");
    assert.equal((await statsOf(proxy)).routes.work.requests, replies.length + 1);
  });

  test("notices a file that is written in place, replaced, or gone for a while", async (t) => {
    const mock = await startModels({}, { t });
    const proxy = await startBackstop(routedTo(mock, "v0"), { t });
    const changes = [
      (text) => writeFileSync(proxy.configFile, text),
      (text) => proxy.writeConfig(text),
      async (text) => {
        rmSync(proxy.configFile);
        proxy.signal("SIGHUP");
        assert.match((await nthEvent(proxy, "reload_failed")).message, /backstop\.yaml/);
        writeFileSync(proxy.configFile, text);
      },
    ];
    for (const [index, change] of changes.entries()) {
      await change(JSON.stringify(routedTo(mock, `v${index + 1}`)));
      await nthEvent(proxy, "reloaded", index + 1);
      assert.equal((await ask(proxy, "work")).content, `v${index + 1}`);
    }
  });

  test("follows a ConfigMap's swap of symbolic links", async (t) => {
    const mock = await startModels({}, { t });
    const publish = (folder, version) => {
      mkdirSync(join(folder, `..${version}`));
      writeFileSync(join(folder, `..${version}/backstop.yaml`), JSON.stringify(routedTo(mock, version)));
      symlinkSync(`..${version}`, join(folder, "..data_tmp"));
      renameSync(join(folder, "..data_tmp"), join(folder, "..data"));
    };
    const command = ({ directory, configFile }) => {
      publish(directory, "old");
      symlinkSync("..data/backstop.yaml", configFile);
      return ["serve", "--listen", "127.0.0.1:0"];
    };
    const proxy = await spawnBackstop(command, { t }).listening();
    assert.equal((await ask(proxy, "work")).content, "old");
    publish(proxy.directory, "new");
    rmSync(join(proxy.directory, "..old"), { recursive: true });
    await nthEvent(proxy, "reloaded");
    assert.equal((await ask(proxy, "work")).content, "new");
  });

  test("keeps the old config when the file is bad, and says why", async (t) => {
    const mock = await startModels({}, { t });
    const proxy = await startBackstop(routedTo(mock, "old"), {
      t,
      env: { OPENAI_API_KEY: "unused-test-key" },
    });
    const cases = [
      [routedTo(mock, "new", { defaults: { atempts: 2 } }), /backstop\.yaml:\d+.*atempts.*attempts/],
      ["routes: [", /backstop\.yaml/],
      ["", /empty/],
      [routedTo(mock, "new", { clients: ["${NOT_SET}"] }), /NOT_SET/],
      [routedTo(mock, "new", { capture: "no/such/folder/failed.jsonl" }), /capture file.*No such file/],
    ];
    for (const [index, [config, why]] of cases.entries()) {
      proxy.writeConfig(config);
      proxy.signal("SIGHUP");
      const line = await nthEvent(proxy, "reload_failed", index + 1);
      assert.equal(line.level, "error");
      assert.match(line.message, why);
      assert.equal((await ask(proxy, "work")).content, "old");
    }
    proxy.writeConfig(routedTo(mock, "new"));
    await nthEvent(proxy, "reloaded");
    assert.equal((await ask(proxy, "work")).content, "new");
  });

  test("revokes a client key on connections that are open", async (t) => {
    const mock = await startModels({}, { t });
    const proxy = await startBackstop(routedTo(mock, "m", { clients: ["the-old-client-key"] }), { t });
    const statusWith = async (key) => (await ask(proxy, "work", { headers: { "x-api-key": key } })).status;
    assert.equal(await statusWith("the-old-client-key"), 200);
    proxy.writeConfig(routedTo(mock, "m", { clients: ["the-new-client-key"] }));
    proxy.signal("SIGHUP");
    await nthEvent(proxy, "reloaded");
    assert.deepEqual(
      [await statusWith("the-old-client-key"), await statusWith("the-new-client-key")],
      [401, 200],
    );
  });

  test("keeps an open circuit open", async (t) => {
    const mock = await startModels({ down: refuse(503) }, { t });
    const config = {
      providers: { p: mock.provider },
      routes: { work: { chain: ["p/down", "p/up"], breaker: { failures: 1, cooldown: "1h" } } },
    };
    const proxy = await startBackstop(config, { t });
    await ask(proxy, "work");
    proxy.signal("SIGHUP");
    await nthEvent(proxy, "reloaded");
    assert.equal((await ask(proxy, "work")).content, "up");
    assert.equal(mock.callsTo("down").length, 1);
  });
});

describe("the process", () => {
  test("answers `backstop health` only while it runs", async (t) => {
    const mock = await startModels({}, { t });
    const proxy = await startBackstop(routedTo(mock, "m", { clients: ["a-client-test-key"] }), { t });
    const listen = new URL(proxy.url).host;
    const ways = [
      [["health", "--listen", listen]],
      [["health"], { env: { BACKSTOP_LISTEN: listen } }],
      [["health"], { config: routedTo(mock, "m", { listen }), env: { BACKSTOP_LISTEN: "127.0.0.1:0" } }],
      // The server outlives a bad edit of its file.
      [["health"], { config: { listen, rootes: {} } }],
      [["health"], { config: "routes: [", env: { BACKSTOP_LISTEN: listen } }],
    ];
    for (const way of ways) assert.deepEqual(await runBackstop(...way), { code: 0, stdout: "", stderr: "" });
    await proxy.stop();
    const { code, stderr } = await runBackstop(...ways[0]);
    assert.equal(code, 1);
    assert.ok(stderr.includes(listen), stderr);
  });

  test("serves on when its log is closed, and counts the lines", async (t) => {
    const mock = await startModels({}, { t });
    const proxy = await startBackstop(routedTo(mock, "m"), { t });
    proxy.child.stdout.destroy();
    for (let lost = 0, calls = 0; lost < 3; lost = (await statsOf(proxy)).lines_dropped.log) {
      assert.equal((await ask(proxy, "work")).content, "m");
      assert.ok(++calls < 5000, "no line was counted as dropped");
    }
  });
});
