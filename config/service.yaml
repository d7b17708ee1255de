# One Backstop for several teams: client keys, several provider keys, a weighted group and hedging.

listen: 0.0.0.0:8080  # an address beyond loopback needs `clients`

clients:
  support: {key: "${SUPPORT_KEY}", routes: [classify]}
  research: {key: "${RESEARCH_KEY}"}  # any route, and provider/model

providers:
  gemini:
    type: gemini
    api_key: ["${GEMINI_API_KEY}", "${GEMINI_SPARE_KEY:-}"]  # a rate-limited key rests while the other works
  openai: {type: openai, api_key: "${OPENAI_API_KEY}"}
  anthropic: {type: anthropic, api_key: "${ANTHROPIC_API_KEY}"}

defaults:
  max_output_tokens: {ceiling: 32768}  # caps the callers' own limits too

routes:
  classify:
    chain:
      - group:  # three calls in four start at Gemini; the other member is the first fallback
          - {target: gemini/gemini-2.5-flash, weight: 3}
          - openai/gpt-4.1-mini
      - anthropic/claude-haiku-4-5
    timeouts: {attempt: 20s, total: 90s}
    hedge_after: 5s  # start the next attempt beside a silent one

  agent:
    chain: [anthropic/claude-sonnet-4-5, openai/gpt-4.1]
    on_failure: {context_length: fail}  # this agent shortens its own history

limits:
  body: 32MB
