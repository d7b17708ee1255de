// How to run each agent once, without a terminal, telemetry or update checks.
//
// `api` is the one that it speaks. `read(path)` and `create(path)` are calls of its tools.
// `start({ url, prompt })` gives the command, and the files to put in its home directory.
import { fileURLToPath } from "node:url";

const installed = process.env.BACKSTOP_AGENTS;
const bin = (name) => `${installed}/node_modules/.bin/${name}`;

const python = (framework, api) => ({
  api,
  read: (path) => ({ name: "read_file", args: { path } }),
  start: ({ url, prompt }) => ({
    command: [
      `${installed}/python/bin/python`,
      fileURLToPath(new URL("agent.py", import.meta.url)),
      ...[framework, `${url}/v1`, "assistant", prompt],
    ],
    env: { LANGSMITH_TRACING: "false" },
  }),
});

export const agents = {
  Codex: {
    api: "responses",
    read: (path) => ({ name: "exec_command", args: { cmd: `cat ${path}` } }),
    // A custom tool, which takes free text.
    create: (path) => ({
      name: "apply_patch",
      args: { input: `*** Begin Patch\n*** Add File: ${path}\n+made\n*** End Patch\n` },
    }),
    start: ({ url, prompt }) => ({
      command: [bin("codex"), "exec", "--skip-git-repo-check", "--sandbox", "workspace-write", prompt],
      files: {
        ".codex/config.toml": `
          model = "gpt-5.5"
          model_provider = "backstop"
          check_for_update_on_startup = false
          analytics.enabled = false
          feedback.enabled = false
          features = { plugins = false, apps = false }
          [model_providers.backstop]
          name = "Backstop"
          base_url = "${url}/v1"`,
      },
    }),
  },
  "Gemini CLI": {
    api: "gemini",
    read: (file_path) => ({ name: "read_file", args: { file_path } }),
    start: ({ url, prompt }) => ({
      command: [bin("gemini"), "--model", "gemini-3-flash", "--prompt", prompt],
      env: {
        GOOGLE_GEMINI_BASE_URL: url,
        GEMINI_API_KEY: "none",
        GEMINI_CLI_TRUST_WORKSPACE: "true",
        METADATA_SERVER_DETECTION: "none",
      },
      files: {
        ".gemini/settings.json": JSON.stringify({
          general: { enableAutoUpdate: false, enableAutoUpdateNotification: false },
          privacy: { usageStatisticsEnabled: false },
          telemetry: { enabled: false },
          security: { auth: { selectedType: "gemini-api-key" } },
        }),
      },
    }),
  },
  opencode: {
    api: "chat",
    read: (filePath) => ({ name: "read", args: { filePath } }),
    start: ({ url, prompt }) => ({
      command: [bin("opencode"), "run", "--title", "test", prompt],
      env: Object.fromEntries(
        ["AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "SHARE"].map((feature) => [
          `OPENCODE_DISABLE_${feature}`,
          "true",
        ]),
      ),
      files: {
        ".config/opencode/opencode.json": JSON.stringify({
          model: "backstop/assistant",
          provider: {
            backstop: {
              npm: "@ai-sdk/openai-compatible",
              options: { baseURL: `${url}/v1`, apiKey: "none" },
              models: { assistant: {} },
            },
          },
        }),
      },
    }),
  },
  "Pydantic AI": python("pydantic-ai", "responses"),
  LangChain: python("langchain", "chat"),
};
