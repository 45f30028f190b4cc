# Passwords come from .env next to this file, and each process's secrets from its own .env file.
# See docs/operate/deployment.md.
# Needs Docker Compose 2.23.1 or later, for `content` under `configs`.
name: watchgate

x-watchgate: &watchgate
  build: {context: .., dockerfile: deploy/Dockerfile}
  restart: unless-stopped
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 45s # the executor may be in the middle of an action
x-settings: &settings
  HOME: /home/watchgate
  WATCHGATE_HOME: /home/watchgate
  WATCHGATE_GATE_URL: http://gate:8421
  WATCHGATE_PUBLIC_KEYS_FILE: /public/public.json
x-main: &main postgresql://watchgate:${MAIN_PASSWORD:?}@postgres/watchgate
x-healthcheck: &healthcheck {interval: 15s, timeout: 10s, retries: 6, start_period: 30s}
# Fetches the health URL in the first argument, and fails if the field named by the second is false.
x-probe: &probe >-
  import json, sys, urllib.request as web;
  sys.exit(not json.load(web.urlopen(sys.argv[1])).get(sys.argv[2], True))

services:
  prepare:
    build: {context: .., dockerfile: deploy/Dockerfile}
    user: root
    network_mode: none
    entrypoint: [/opt/watchgate/prepare.sh, /homes, /etc/watchgate/watchgate.toml]
    volumes:
      - gate:/homes/gate
      - bot:/homes/bot
      - worker:/homes/worker
      - executor:/homes/executor
      - public:/homes/public

  gate:
    <<: *watchgate
    command: [gate]
    user: "8420:8420"
    depends_on:
      prepare: {condition: service_completed_successfully}
      postgres: {condition: service_healthy}
    environment:
      <<: *settings
      WATCHGATE_GATE_HOST: 0.0.0.0
      WATCHGATE_GATE_DATABASE_URL: postgresql://watchgate_gate:${GATE_PASSWORD:?}@postgres/watchgate_gate
    volumes:
      - gate:/home/watchgate
      - ./watchgate.toml:/etc/watchgate/watchgate.toml:ro
      - public:/public
    networks: [inside, data]
    healthcheck:
      <<: *healthcheck
      test: [CMD, python, -c, *probe, "http://127.0.0.1:8421/healthz", answers]

  bot:
    <<: *watchgate
    command: [bot]
    user: "8421:8421"
    depends_on:
      gate: {condition: service_healthy}
    env_file: bot.env
    environment:
      <<: *settings
      WATCHGATE_HOST: 0.0.0.0
      WATCHGATE_DATABASE_URL: *main
    volumes:
      - bot:/home/watchgate
      - ./watchgate.toml:/etc/watchgate/watchgate.toml:ro
    networks: [inside, data, outside]
    ports: ["127.0.0.1:8420:8420"]
    healthcheck:
      <<: *healthcheck
      test: [CMD, python, -c, *probe, "http://127.0.0.1:8420/healthz", slack]

  worker:
    <<: *watchgate
    command: [worker]
    user: "8422:8422"
    depends_on:
      gate: {condition: service_healthy}
      redis: {condition: service_healthy}
    env_file: worker.env
    environment:
      <<: *settings
      WATCHGATE_DATABASE_URL: *main
      WATCHGATE_REDIS_URL: redis://redis
    volumes:
      - worker:/home/watchgate
      - ./watchgate.toml:/etc/watchgate/watchgate.toml:ro
    networks: [inside, data, queue, outside]
    healthcheck:
      <<: *healthcheck
      test: [CMD, python, -c, *probe, "http://bot:8420/healthz", worker]

  executor:
    <<: *watchgate
    command: [executor]
    user: "8423:8423"
    depends_on:
      gate: {condition: service_healthy}
    env_file: executor.env
    environment:
      <<: *settings
    volumes:
      - executor:/home/watchgate
      - ./watchgate.toml:/etc/watchgate/watchgate.toml:ro
      - public:/public:ro
    networks: [inside, outside]
    healthcheck:
      <<: *healthcheck
      test: [CMD, python, -c, *probe, "http://bot:8420/healthz", executor]

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
      MAIN_PASSWORD: ${MAIN_PASSWORD:?}
      GATE_PASSWORD: ${GATE_PASSWORD:?}
    configs: [{source: databases, target: /docker-entrypoint-initdb.d/databases.sh}]
    volumes: ["postgres:/var/lib/postgresql/data", "./databases.sql:/databases.sql:ro"]
    networks: [data]
    healthcheck:
      <<: *healthcheck
      test: [CMD, pg_isready, --host, 127.0.0.1] # over TCP, which is off until set-up has finished

  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --save, ""] # no persistence: the queues are rebuilt from the database
    networks: [queue]
    healthcheck:
      <<: *healthcheck
      test: [CMD, redis-cli, ping]

configs:
  databases:
    content: |
      psql -v ON_ERROR_STOP=1 -v main_password="$$MAIN_PASSWORD" -v gate_password="$$GATE_PASSWORD" -f /databases.sql

networks:
  inside: {internal: true}
  data: {internal: true}
  queue: {internal: true}
  outside: {}

volumes: {gate: {}, bot: {}, worker: {}, executor: {}, public: {}, postgres: {}}
