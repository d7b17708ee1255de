# A flash model that falls back to GPT. Every key is in docs/configuration.md.
#
#   GEMINI_API_KEY=... OPENAI_API_KEY=... backstop serve --config config/backstop.yaml
#
# `backstop check --live` calls each target once, and shows whether its key and model name work.

listen: 127.0.0.1:8080

providers:
  gemini: {type: gemini, api_key: "${GEMINI_API_KEY}"}
  openai: {type: openai, api_key: "${OPENAI_API_KEY}"}

routes:
  # An agent asks for the model "classify".
  classify:
    chain: [gemini/gemini-3.7-flash, openai/gpt-4.1-mini]

  # An agent that asks for a Gemini model by name gets that model (*), with the same fallback.
  "gemini-*":
    chain: ["gemini/*", openai/gpt-4.1-mini]
