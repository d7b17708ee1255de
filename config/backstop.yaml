# A flash model that falls back to GPT. Every key is in docs/configuration.md.
#
#   GEMINI_API_KEY=... OPENAI_API_KEY=... backstop serve --config config/backstop.yaml

listen: 127.0.0.1:8080

providers:
  gemini: {type: gemini, api_key: "${GEMINI_API_KEY}"}
  openai: {type: openai, api_key: "${OPENAI_API_KEY}"}

routes:
  # An agent asks for the model "classify".
  classify:
    chain:
      - gemini/gemini-2.5-flash
      - {target: openai/gpt-4.1-mini, attempts: 2}
    # A flash model answers in a few seconds, so a hang need cost no more than this.
    timeouts: {attempt: 20s}

  # An agent that asks for a Gemini model by name gets that model (*), with the same fallback.
  "gemini-*":
    chain: ["gemini/*", openai/gpt-4.1-mini]
