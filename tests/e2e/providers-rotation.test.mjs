// Credentials as clusters supply them. Every endpoint that issues one is a mock of the test's own.
import assert from "node:assert/strict";
import { mkdirSync, renameSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { chatBody, chatPath, echo, say } from "./support/echo.mjs";
import { geminiReply, sendJson, startBackstop, startMock, waitFor } from "./support/index.mjs";
import { scratchFolder } from "./support/scratch.mjs";
import { assertSigned, converseReply } from "./support/sigv4.mjs";

const formOf = ({ text }) => Object.fromEntries(new URLSearchParams(text));
const inSeconds = (seconds) => new Date(Date.now() + seconds * 1000);
const roleKey = (index) => ({
  accessKeyId: `ASIA-ID-${index}`,
  secretAccessKey: `secret/${index}`,
  sessionToken: `session+${index}==`,
});

async function errorOf(proxy) {
  const reply = await proxy.post(chatPath, chatBody("Hello"));
  assert.equal(reply.status, 502);
  await proxy.logOf(reply.headers);
  return (await reply.json()).error.message;
}

/** `setUp` gives the provider's keys and the environment. */
async function startBedrock(t, issue, setUp) {
  const issuer = await startMock(issue, { t });
  const bedrock = await startMock((_, response) => sendJson(response, converseReply), { t });
  const files = scratchFolder(t);
  const { keys, env } = setUp(issuer.url, files.write("token", "first-proof\n"));
  const p = { type: "bedrock", region: "eu-west-1", base_url: bedrock.url, ...keys };
  return { issuer, bedrock, files, proxy: await startBackstop({ providers: { p } }, { t, env }) };
}

function assumeRole({ index }, response) {
  const key = roleKey(index);
  response.end(`<AssumeRoleWithWebIdentityResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/">
    <AssumeRoleWithWebIdentityResult><Credentials>
      <SessionToken>
        ${key.sessionToken}
      </SessionToken>
      <SecretAccessKey>${key.secretAccessKey}</SecretAccessKey>
      <Expiration>${inSeconds(index === 0 ? 2 : 3600).toISOString()}</Expiration>
      <AccessKeyId>${key.accessKeyId}</AccessKeyId>
    </Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>`);
}

const onEks = (url, tokenFile) => ({
  keys: { token_url: url },
  env: { AWS_ROLE_ARN: "arn:aws:iam::1:role/r", AWS_WEB_IDENTITY_TOKEN_FILE: tokenFile },
});

test("a web identity is traded at STS, and again with the rotated token before the keys expire", async (t) => {
  const { issuer, bedrock, files, proxy } = await startBedrock(t, assumeRole, onEks);
  assert.equal(await say(proxy, "Hello"), "Hi");
  await assertSigned(bedrock.requests[0], roleKey(0));
  assert.deepEqual(formOf(issuer.requests[0]), {
    Action: "AssumeRoleWithWebIdentity",
    Version: "2011-06-15",
    RoleArn: "arn:aws:iam::1:role/r",
    RoleSessionName: "backstop",
    WebIdentityToken: "first-proof",
  });

  renameSync(files.write("draft", "second-proof"), join(files.path, "token"));
  await waitFor(async () => {
    assert.equal(await say(proxy, "Hello"), "Hi");
    return bedrock.requests.at(-1).headers.authorization.includes("ASIA-ID-1");
  }, "the second keys");
  await assertSigned(bedrock.requests.at(-1), roleKey(1));
  assert.equal(formOf(issuer.requests[1]).WebIdentityToken, "second-proof");
});

test("a refusal by STS is given in its own words, without the token", async (t) => {
  const refuse = (_, response) =>
    response.writeHead(403).end(`<ErrorResponse><Error><Code>AccessDenied</Code>
      <Message>Not authorized: first-proof &amp; more</Message></Error></ErrorResponse>`);
  const { bedrock, proxy } = await startBedrock(t, refuse, onEks);
  assert.match(await errorOf(proxy), /403 AccessDenied Not authorized: \[redacted\] & more/);
  assert.deepEqual(bedrock.requests, []);
});

test("container credentials are fetched, replaced when refused, and never shown", async (t) => {
  const issue = ({ index }, response) => {
    const {
      accessKeyId: AccessKeyId,
      secretAccessKey: SecretAccessKey,
      sessionToken: Token,
    } = roleKey(index);
    sendJson(response, { AccessKeyId, SecretAccessKey, Token, Expiration: inSeconds(3600) });
  };
  for (const setUp of [
    (url, file) => ({ keys: { container_credentials_url: `${url}/v1?id=1`, container_token_file: file } }),
    (url) => ({
      env: {
        AWS_CONTAINER_CREDENTIALS_FULL_URI: `${url}/v1?id=1`,
        AWS_CONTAINER_AUTHORIZATION_TOKEN: "first-proof",
      },
    }),
  ]) {
    const { issuer, bedrock, proxy } = await startBedrock(t, issue, setUp);
    bedrock.handler = ({ index, headers }, response) => {
      if (index === 1) return sendJson(response, converseReply);
      const quoted = `${headers.authorization} ${headers["x-amz-security-token"]}`;
      sendJson(
        response,
        { message: `The security token included in the request is expired: ${quoted}` },
        403,
      );
    };
    assert.equal(await say(proxy, "Hello"), "Hi");
    await assertSigned(bedrock.requests[1], roleKey(1));
    const [{ method, url, headers }] = issuer.requests;
    assert.deepEqual([method, url, headers.authorization], ["GET", "/v1?id=1", "first-proof"]);
    assert.doesNotMatch((await errorOf(proxy)) + proxy.lines.join(), /ASIA-ID|session\+/);
  }
});

test("a managed identity is asked for as a virtual machine and as App Service does", async (t) => {
  const expires_on = String(Math.floor(inSeconds(3600) / 1000));
  const issuer = await startMock(
    ({ index }, response) => sendJson(response, { access_token: `token-${index}`, expires_on }),
    { t },
  );
  const azure = await startMock(echo, { t });
  const common = {
    type: "azure",
    base_url: azure.url,
    managed_identity: true,
    token_url: `${issuer.url}/token`,
  };
  const providers = {
    p: { ...common, client_id: "mine" },
    q: { ...common, identity_header: "from-platform" },
  };
  const proxy = await startBackstop({ providers }, { t });
  for (const model of ["p/m", "q/m", "q/m"]) assert.equal(await say(proxy, "Hi", { model }), "Hi");

  const resource = `resource=${encodeURIComponent("https://cognitiveservices.azure.com")}`;
  assert.deepEqual(
    issuer.requests.map(({ url, headers }) => [url, headers.metadata, headers["x-identity-header"]]),
    [
      [`/token?api-version=2018-02-01&${resource}&client_id=mine`, "true", undefined],
      [`/token?api-version=2019-08-01&${resource}`, undefined, "from-platform"],
    ],
  );
  assert.deepEqual(
    azure.requests.map(({ headers }) => headers.authorization),
    ["Bearer token-0", "Bearer token-1", "Bearer token-1"],
  );
});

test("a mounted key that changes is used and redacted, even while the config file is broken", async (t) => {
  const files = scratchFolder(t);
  // Kubernetes swaps a link to a folder.
  const mount = (version, text) => {
    mkdirSync(join(files.path, version));
    files.write(`${version}/key`, text);
    symlinkSync(version, join(files.path, "next"));
    renameSync(join(files.path, "next"), join(files.path, "data"));
  };
  const mock = await startMock(echo, { t });
  mount("1", "first-key\n");
  const p = { type: "openai", base_url: mock.url, api_key_file: join(files.path, "data/key") };
  const proxy = await startBackstop({ providers: { p } }, { t });
  const keyInUse = async () => {
    assert.equal(await say(proxy, "Hi"), "Hi");
    return mock.requests.at(-1).headers.authorization;
  };

  mount("2", "");
  await proxy.waitForLog(({ event, message }) => event === "reload_failed" && /holds no key/.test(message));
  assert.equal(await keyInUse(), "Bearer first-key");

  proxy.writeConfig("routes: [");
  mount("3", "third-key\n");
  await waitFor(async () => (await keyInUse()) === "Bearer third-key", "the new key");
  mock.handler = ({ headers }, response) =>
    sendJson(response, { error: { message: `Incorrect: ${headers.authorization}` } }, 401);
  assert.match(await errorOf(proxy), /Incorrect: Bearer \[redacted\]/);
  assert.doesNotMatch(proxy.lines.join(), /third-key/);
});

test("a credentials file that changes is used without waiting for the token to end", async (t) => {
  const issuer = await startMock(
    (request, response) => sendJson(response, { access_token: `for-${formOf(request).client_id}` }),
    { t },
  );
  const vertex = await startMock((_, response) => sendJson(response, geminiReply("Hi")), { t });
  const files = scratchFolder(t);
  const login = (client_id) =>
    files.write("login.json", { type: "authorized_user", client_id, client_secret: "s", refresh_token: "r" });
  const p = {
    type: "vertex",
    project: "p",
    base_url: vertex.url,
    token_url: issuer.url,
    credentials_file: login("old"),
  };
  const proxy = await startBackstop({ providers: { p } }, { t });
  const tokenInUse = async () => (await say(proxy, "Hello")) && vertex.requests.at(-1).headers.authorization;
  assert.equal(await tokenInUse(), "Bearer for-old");
  login("new");
  await waitFor(async () => (await tokenInUse()) === "Bearer for-new", "the new login");
});
