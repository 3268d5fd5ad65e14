# The FastAPI example, with all that it needs. See docs/containers.md.
name: redis-guard

x-secrets: &secrets
  PGPASSWORD: ${PASSWORD:?set it in deploy/.env}
  REDISCLI_AUTH: ${PASSWORD:?set it in deploy/.env}

x-cli: &cli
  build: { context: .., dockerfile: deploy/Dockerfile, target: cli }
  read_only: true
  environment:
    <<: *secrets
    REDIS_GUARD_URL: redis://redis
  volumes: ["../examples/fastapi/follow.toml:/etc/redis-guard/follow.toml:ro"]

services:
  redis:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      target: server
      args: { SERVER: "${SERVER:-redis:8}" }
    command: [redis-server, /etc/redis-guard/redis.conf, --requirepass, "${PASSWORD}"]
    environment: *secrets
    volumes: ["./redis.conf:/etc/redis-guard/redis.conf:ro", "redis:/data"]
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 2s
      retries: 30

  postgres:
    image: postgres:18
    command: [postgres, --wal_level=logical, --max_slot_wal_keep_size=10GB]
    environment: { POSTGRES_USER: shop, POSTGRES_DB: postgres, POSTGRES_PASSWORD: "${PASSWORD}" }
    volumes:
      - ../examples/fastapi/schema.sql:/docker-entrypoint-initdb.d/schema.sql:ro
      - postgres:/var/lib/postgresql
    healthcheck:
      # Over TCP, since the server that runs schema.sql listens on a socket alone.
      test: [CMD, pg_isready, --host=127.0.0.1]
      interval: 2s
      retries: 30

  setup:
    <<: *cli
    command: [follow, /etc/redis-guard/follow.toml, --setup]
    depends_on:
      redis: { condition: service_healthy }
      postgres: { condition: service_healthy }

  follower:
    <<: *cli
    command: [follow, /etc/redis-guard/follow.toml]
    restart: unless-stopped
    depends_on:
      setup: { condition: service_completed_successfully }

  dashboard:
    <<: *cli
    command: [serve, --listen, "0.0.0.0:9736"]
    ports: ["127.0.0.1:9736:9736"]
    depends_on:
      redis: { condition: service_healthy }

  shop:
    build: { context: .., dockerfile: deploy/Dockerfile, target: shop }
    command: [--host, 0.0.0.0]
    environment:
      <<: *secrets
      DATABASE_URL: postgres://shop@postgres/postgres
      REDIS_URL: redis://redis
    ports: ["127.0.0.1:8000:8000"]
    depends_on: [follower]

volumes:
  redis:
  postgres:
