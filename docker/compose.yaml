# export GEMINI_API_KEY=... OPENAI_API_KEY=... BACKSTOP_CLIENT_KEY=$(openssl rand -hex 24)
# docker compose -f docker/compose.yaml up
#
# Other services of this file call http://backstop:8080, with the client key as their API key.
name: backstop

services:
  backstop:
    build: ..
    image: backstop
    ports: ["127.0.0.1:8080:8080"]
    environment:
      BACKSTOP_CLIENT_KEY: ${BACKSTOP_CLIENT_KEY:?choose the key that callers will use}
      GEMINI_API_KEY: ${GEMINI_API_KEY:?docker/config/backstop.yaml uses Gemini}
      OPENAI_API_KEY: ${OPENAI_API_KEY:?docker/config/backstop.yaml uses OpenAI}
    # The folder, not the file: an editor replaces a file, and a mounted file would stay the old one.
    volumes: ["./config:/etc/backstop:ro"]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 30s  # longer than limits.drain
    restart: unless-stopped
    depends_on: [valkey]
    networks: [default, store]

  # It has no password, so only Backstop shares its network.
  valkey:
    image: valkey/valkey:8-alpine
    command: [valkey-server, --appendonly, "yes"]
    volumes: ["store:/data"]
    networks: [store]
    restart: unless-stopped

networks:
  store: {internal: true}

volumes:
  store:
