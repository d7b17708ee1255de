# The config of docker/compose.yaml. Changes take effect when the file is saved.
listen: 0.0.0.0:8080

clients:
  agents: {key: "${BACKSTOP_CLIENT_KEY}"}

providers:
  gemini: {type: gemini, api_key: "${GEMINI_API_KEY}"}
  openai: {type: openai, api_key: "${OPENAI_API_KEY}"}

routes:
  classify:
    chain: [gemini/gemini-2.5-flash, openai/gpt-4.1-mini]
    timeouts: {attempt: 20s}
