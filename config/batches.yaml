# A classifier of long lists. A batch that hangs the model or outgrows its limit is halved, and the answers are merged.

providers:
  gemini: {type: gemini, api_key: "${GEMINI_API_KEY}"}
  openai: {type: openai, api_key: "${OPENAI_API_KEY}"}

routes:
  validity:
    chain:
      - gemini/gemini-3.7-flash
      - target: openai/gpt-4.1-mini
        params: {set: {temperature: 0}}
        extra_body: {service_tier: priority}  # merged into OpenAI's own request
    split:
      items: {tag: item}  # each <item>...</item> in the prompt
      into: $.results     # the array in the answer
      key: $.id           # differs from one result to the next
      merge: {$.reasoning: join}
