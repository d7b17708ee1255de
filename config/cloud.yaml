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
    api_key: ${AZURE_OPENAI_API_KEY}  # or, inside Azure: managed_identity: true
  bedrock:
    type: bedrock
    region: ${AWS_REGION:-us-east-1}
    # Signs with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or with the role that EKS or ECS gives it.

routes:
  "gemini-*":
    chain:
      - target: vertex/*
        # Streams structured calls from Vertex, so that a loop or a hang is caught early. Leave this line out if
        # the project uses Model Armor, floor settings included: Vertex does not screen streamed calls.
        watch: structured
      - vertex/claude-sonnet-4-6
      - azure/gpt-4.1-mini  # the name of the deployment
      - bedrock/us.anthropic.claude-sonnet-4-6
