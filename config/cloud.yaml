# Vertex AI, then Azure OpenAI, then Bedrock. docs/providers.md has the other ways to sign in to each.

providers:
  vertex:
    type: vertex
    project: ${GOOGLE_CLOUD_PROJECT}
    location: ${GOOGLE_CLOUD_LOCATION:-global}
    # Without credentials_file: GOOGLE_APPLICATION_CREDENTIALS, gcloud's login, or workload identity.
  azure:
    type: azure
    base_url: ${AZURE_OPENAI_ENDPOINT}
    api_key: ${AZURE_OPENAI_API_KEY}
  bedrock:
    type: bedrock
    region: ${AWS_REGION:-us-east-1}
    access_key_id: ${AWS_ACCESS_KEY_ID}
    secret_access_key: ${AWS_SECRET_ACCESS_KEY}
    session_token: ${AWS_SESSION_TOKEN:-}  # may be unset

routes:
  "gemini-*":
    chain:
      - vertex/*
      - azure/gpt-4.1-mini  # the name of the deployment
      - bedrock/us.anthropic.claude-haiku-4-5-20251001-v1:0
    timeouts: {attempt: 30s, total: 3m}
