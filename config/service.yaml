# One Backstop for several teams: client keys, limits and budgets, several provider keys and a weighted group.

listen: 0.0.0.0:8080  # an address beyond loopback needs `clients`

store: ${BACKSTOP_STORE:-spending.json}  # where budgets are counted: a file, or redis://HOST:6379 for replicas

clients:
  support:
    key: "${SUPPORT_KEY}"
    routes: [classify]
    limits: {requests_per_minute: 600, concurrent: 20}
    budget: {tokens: 50_000_000, per: day}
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
          - {target: gemini/gemini-3.7-flash, weight: 3}
          - openai/gpt-4.1-mini
      - anthropic/claude-sonnet-4-6
    params: {default: {reasoning: low}}  # unless the caller says otherwise

  agent:
    chain: [anthropic/claude-sonnet-4-6, openai/gpt-4.1]
    on_failure: {context_length: fail}  # this agent shortens its own history

limits:
  body: 32MB
