# The config of docker/compose.yaml. Changes take effect when the file is saved.
listen: 0.0.0.0:8080

store: redis://valkey:6379  # where limits and budgets are counted

clients:
  agents: {key: "${BACKSTOP_CLIENT_KEY}"}  # add budget: {tokens: 50000000, per: day} to cap it

providers:
  gemini: {type: gemini, api_key: "${GEMINI_API_KEY}"}
  openai: {type: openai, api_key: "${OPENAI_API_KEY}"}

routes:
  classify:
    chain: [gemini/gemini-3.7-flash, openai/gpt-4.1-mini]
