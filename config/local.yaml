# A model on this machine first, and a hosted one when it fails.

providers:
  ollama: {type: ollama}  # at http://127.0.0.1:11434/v1; vllm and llamacpp are types too
  groq: {type: groq, api_key: "${GROQ_API_KEY}"}

routes:
  "*":  # whatever model is asked for
    chain:
      - target: ollama/qwen3:8b
        attempts: 2
        hedge_after: off  # loading a model takes a while, and a second call would only wait behind the first
      - groq/openai/gpt-oss-120b
