// Tokens and signatures. Every token endpoint and the metadata server are mocks of the test's own.
import assert from "node:assert/strict";
import { generateKeyPairSync, verify } from "node:crypto";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { chatBody, chatPath, echo, say } from "./support/echo.mjs";
import {
  geminiReply,
  runBackstop,
  sendJson,
  sleep,
  startBackstop,
  startMock,
  waitFor,
} from "./support/index.mjs";
import { scratchFolder } from "./support/scratch.mjs";
import { assertSigned, converseReply } from "./support/sigv4.mjs";

const scope = "https://www.googleapis.com/auth/cloud-platform";
const { publicKey, privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
const formOf = ({ text }) => Object.fromEntries(new URLSearchParams(text));

const serviceAccount = (tokenUrl) => ({
  type: "service_account",
  project_id: "from-file",
  client_email: "robot@example.test",
  private_key_id: "key-1",
  private_key: privateKey.export({ type: "pkcs8", format: "pem" }),
  token_uri: tokenUrl,
});

const issueToken = (seconds) => (request, response) =>
  sendJson(response, { access_token: `token-${request.index}`, expires_in: seconds });

/** `setUp` gives the provider's keys and the environment. */
async function startVertex(t, setUp) {
  const issuer = await startMock(issueToken(3600), { t });
  const vertex = await startMock((_, response) => sendJson(response, geminiReply("Hi")), { t });
  const files = scratchFolder(t);
  const { keys, env } = setUp({ issuer, files });
  const proxy = await startBackstop(
    {
      threads: 2,
      defaults: { backoff: 0 },
      providers: {
        p: {
          type: "vertex",
          base_url: vertex.url,
          location: "here",
          token_url: `${issuer.url}/token`,
          ...keys,
        },
      },
    },
    // Even a fault in finding a credentials file must end at the mock.
    { t, env: { GCE_METADATA_HOST: new URL(issuer.url).host, ...env } },
  );
  return {
    issuer,
    vertex,
    proxy,
    files,
    bearers: () => vertex.requests.map(({ headers }) => headers.authorization),
  };
}

const byServiceAccount = ({ issuer, files }) => ({
  keys: { credentials_file: files.write("account.json", serviceAccount(`${issuer.url}/token`)) },
});

test("a service account signs one JWT for many callers on several threads", async (t) => {
  const { issuer, vertex, proxy, bearers } = await startVertex(t, byServiceAccount);
  const callers = 20;
  issuer.handler = async (request, response) => {
    const inFlight = async () =>
      (await (await fetch(`${proxy.url}/metrics`)).text()).match(/^\w+in_flight (\d+)/m)[1];
    await waitFor(async () => Number(await inFlight()) >= callers, "all callers to wait");
    issueToken(3600)(request, response);
  };
  const answers = await Promise.all(Array.from({ length: callers }, () => say(proxy, "Hello")));
  assert.deepEqual(answers, Array(callers).fill("Hi"));
  assert.deepEqual(bearers(), Array(callers).fill("Bearer token-0"));
  assert.equal(
    vertex.requests[0].url,
    "/v1beta1/projects/from-file/locations/here/publishers/google/models/m:generateContent",
  );

  assert.equal(issuer.requests.length, 1);
  const { grant_type, assertion } = formOf(issuer.requests[0]);
  assert.equal(grant_type, "urn:ietf:params:oauth:grant-type:jwt-bearer");
  assert.match(assertion, /^[\w-]+\.[\w-]+\.[\w-]+$/);
  const parts = assertion.split(".");
  const [header, claims, signature] = parts.map((part) => Buffer.from(part, "base64url"));
  assert.ok(verify("RSA-SHA256", Buffer.from(`${parts[0]}.${parts[1]}`), publicKey, signature));
  assert.deepEqual(JSON.parse(header), { alg: "RS256", typ: "JWT", kid: "key-1" });
  const { iat, ...rest } = JSON.parse(claims);
  assert.ok(Math.abs(iat - Date.now() / 1000) < 300);
  assert.deepEqual(rest, { iss: "robot@example.test", scope, aud: `${issuer.url}/token`, exp: iat + 3600 });
});

test("a token is renewed before it ends, and no caller fails meanwhile", async (t) => {
  const { issuer, proxy, bearers } = await startVertex(t, byServiceAccount);
  issuer.handler = (request, response) => issueToken(request.index === 0 ? 2 : 3600)(request, response);
  await waitFor(async () => {
    await Promise.all([1, 2, 3, 4].map(async () => assert.equal(await say(proxy, "Hello"), "Hi")));
    await sleep(50);
    return bearers().at(-1) === "Bearer token-1";
  }, "the second token");
  assert.equal(issuer.requests.length, 2);
});

test("a refused token is replaced, and never shown", async (t) => {
  const { issuer, vertex, proxy, bearers } = await startVertex(t, byServiceAccount);
  const refuse = ({ headers }, response) =>
    sendJson(
      response,
      { error: { code: 401, status: "UNAUTHENTICATED", message: `bad ${headers.authorization}` } },
      401,
    );
  vertex.handler = (request, response) =>
    request.index === 1 ? sendJson(response, geminiReply("Hi")) : refuse(request, response);
  assert.equal(await say(proxy, "Hello"), "Hi");
  assert.deepEqual(bearers(), ["Bearer token-0", "Bearer token-1"]);

  const reply = await proxy.post(chatPath, chatBody("Hello"));
  assert.equal(reply.status, 502);
  await proxy.logOf(reply.headers);
  assert.doesNotMatch((await reply.text()) + proxy.lines.join(), /token-\d/);
  assert.ok(issuer.requests.length <= 3);
});

test("a failing token endpoint is retried, and a refusal is explained without the assertion", async (t) => {
  const { issuer, vertex, proxy } = await startVertex(t, byServiceAccount);
  issuer.handler = (request, response) =>
    sendJson(response, { error: "invalid_grant", error_description: `no ${formOf(request).assertion}` }, 400);
  const refused = await proxy.post(chatPath, chatBody("Hello"));
  assert.equal(refused.status, 502);
  assert.match((await refused.json()).error.message, /auth.*invalid_grant no \[redacted\]/);
  assert.deepEqual(vertex.requests, []);

  const failing = issuer.requests.length;
  issuer.handler = (request, response) =>
    request.index === failing ? sendJson(response, {}, 503) : issueToken(3600)(request, response);
  assert.equal(await say(proxy, "Hello"), "Hi");
});

test("gcloud's login is found in the home folder", async (t) => {
  const login = { client_id: "id", client_secret: "a&b=c", refresh_token: "1//re+fresh" };
  const { issuer, vertex, proxy } = await startVertex(t, ({ files }) => {
    mkdirSync(join(files.path, ".config/gcloud"), { recursive: true });
    files.write(".config/gcloud/application_default_credentials.json", {
      type: "authorized_user",
      quota_project_id: "billed",
      ...login,
    });
    return { env: { HOME: files.path } };
  });
  assert.equal(await say(proxy, "Hello"), "Hi");
  assert.deepEqual(formOf(issuer.requests[0]), { grant_type: "refresh_token", ...login });
  assert.equal(vertex.requests[0].headers["x-goog-user-project"], "billed");
  assert.match(vertex.requests[0].url, /\/projects\/billed\//);
});

test("workload identity asks the metadata server", async (t) => {
  for (const setUp of [
    () => ({ env: { GOOGLE_CLOUD_PROJECT: "mine" } }),
    ({ issuer }) => ({ keys: { project: "mine", metadata_url: issuer.url } }),
  ]) {
    const { issuer, proxy, bearers } = await startVertex(t, setUp);
    assert.equal(await say(proxy, "Hello"), "Hi");
    const [{ method, url, headers }] = issuer.requests;
    assert.deepEqual(
      [method, url, headers["metadata-flavor"]],
      ["GET", "/computeMetadata/v1/instance/service-accounts/default/token", "Google"],
    );
    assert.deepEqual(bearers(), ["Bearer token-0"]);
  }
});

test("an external account trades its subject token, then impersonates", async (t) => {
  for (const from of ["file", "url"]) {
    const { issuer, proxy, bearers } = await startVertex(t, ({ issuer: { url }, files }) => {
      const sources = {
        file: { file: files.write("subject", "subject-token\n") },
        url: {
          url: `${url}/subject?for=pool`,
          headers: { Metadata: "True" },
          format: { type: "json", subject_token_field_name: "value" },
        },
      };
      const account = files.write("account.json", {
        type: "external_account",
        audience: "//pool",
        subject_token_type: "urn:ietf:params:oauth:token-type:jwt",
        token_url: `${url}/token`,
        service_account_impersonation_url: `${url}/robot:generateAccessToken`,
        credential_source: sources[from],
      });
      return { keys: { project: "mine" }, env: { GOOGLE_APPLICATION_CREDENTIALS: account } };
    });
    issuer.handler = ({ url, headers }, response) => {
      const answers = {
        "/subject?for=pool": headers.metadata === "True" && { value: "subject-token" },
        "/token": { access_token: "federated", expires_in: 3600 },
        "/robot:generateAccessToken": { accessToken: "robots-token" },
      };
      sendJson(response, answers[url]);
    };
    assert.equal(await say(proxy, "Hello"), "Hi");
    const [trade, impersonation] = issuer.requests.slice(-2);
    assert.deepEqual(formOf(trade), {
      grant_type: "urn:ietf:params:oauth:grant-type:token-exchange",
      audience: "//pool",
      scope,
      requested_token_type: "urn:ietf:params:oauth:token-type:access_token",
      subject_token_type: "urn:ietf:params:oauth:token-type:jwt",
      subject_token: "subject-token",
    });
    assert.equal(impersonation.headers.authorization, "Bearer federated");
    assert.deepEqual(impersonation.body, { scope: [scope], lifetime: "3600s" });
    assert.deepEqual(bearers(), ["Bearer robots-token"]);
  }
});

test("check names what is wrong with a credentials file, and quotes none of it", async (t) => {
  const issuer = await startMock(issueToken(3600), { t });
  const files = scratchFolder(t);
  const account = serviceAccount(issuer.url);
  for (const [content, cause] of [
    [JSON.stringify(account).slice(0, 400), /is not JSON/],
    [{ ...account, private_key: account.private_key.slice(0, 200) }, /not an RSA key/],
    [{ ...account, client_email: undefined }, /no "client_email"/],
  ]) {
    const p = {
      type: "vertex",
      base_url: issuer.url,
      credentials_file: files.write("account.json", content),
    };
    const { code, stderr } = await runBackstop(["check"], { config: { providers: { p } } });
    assert.notEqual(code, 0);
    assert.match(stderr, cause);
    assert.doesNotMatch(stderr, /PRIVATE KEY|MII/);
  }
  assert.deepEqual(issuer.requests, []);
});

test("Azure signs in to Entra ID with a secret or a federated token", async (t) => {
  const issuer = await startMock(issueToken("3599"), { t });
  const azure = await startMock(echo, { t });
  const common = { type: "azure", base_url: azure.url, token_url: issuer.url, client_id: "app" };
  const federated_token_file = scratchFolder(t).write("token", "from-kubernetes\n");
  const providers = { p: { ...common, client_secret: "s~e+c" }, q: { ...common, federated_token_file } };
  const proxy = await startBackstop({ providers }, { t });
  for (const model of ["p/m", "q/m"]) assert.equal(await say(proxy, "Hi", { model }), "Hi");

  const grant = {
    grant_type: "client_credentials",
    client_id: "app",
    scope: "https://cognitiveservices.azure.com/.default",
  };
  assert.deepEqual(issuer.requests.map(formOf), [
    { ...grant, client_secret: "s~e+c" },
    {
      ...grant,
      client_assertion_type: "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
      client_assertion: "from-kubernetes",
    },
  ]);
  assert.deepEqual(
    azure.requests.map(({ headers }) => headers.authorization),
    ["Bearer token-0", "Bearer token-1"],
  );
});

test("Bedrock calls carry the signature that AWS's own signer makes", async (t) => {
  const mock = await startMock((_, response) => sendJson(response, converseReply), { t });
  const keys = { accessKeyId: "AKIDEXAMPLE", secretAccessKey: "se/cr+et" };
  const credentialsOf = { plain: keys, session: { ...keys, sessionToken: "ses/sion==" } };
  const bedrock = { type: "bedrock", region: "eu-west-1" };
  const providers = {
    plain: {
      ...bedrock,
      base_url: mock.url,
      access_key_id: keys.accessKeyId,
      secret_access_key: keys.secretAccessKey,
    },
    session: {
      ...bedrock,
      base_url: `${mock.url}/base`,
      headers: { "X-Amz-A": "two  spaces", "X-Amz-Z": "z" },
    },
  };
  const env = {
    AWS_ACCESS_KEY_ID: keys.accessKeyId,
    AWS_SECRET_ACCESS_KEY: keys.secretAccessKey,
    AWS_SESSION_TOKEN: "ses/sion==\n",
  };
  const proxy = await startBackstop({ providers }, { t, env });

  for (const [name, credentials] of Object.entries(credentialsOf)) {
    for (const model of ["us.amazon.nova-pro-v1:0", "arn:aws:bedrock:eu-west-1:1:inference-profile/é (1)*"]) {
      assert.equal(await say(proxy, "Grüße 🙂", { model: `${name}/${model}` }), "Hi");
      const request = mock.requests.at(-1);
      assert.equal(decodeURIComponent(request.url.split("/").at(-2)), model);
      await assertSigned(request, credentials);
    }
  }
});
