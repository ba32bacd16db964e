# The scaled size on one machine. Copy env.example to .env first; docs/guides/operations.md has the steps.

x-secondkey: &secondkey
  image: ${SECONDKEY_IMAGE:-secondkey}
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  networks: [default, storage]
  stop_grace_period: ${STOP_GRACE_PERIOD:-2m} # longer than your longest tool's timeout
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_healthy}
  environment:
    SECONDKEY_URL: ${SECONDKEY_URL:?set it in .env to the https address of your TLS proxy}
    SECONDKEY_DATABASE_URL: postgresql://secondkey@postgres/secondkey
    PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    SECONDKEY_REDIS_URL: redis://redis
    SECONDKEY_SMTP_URL: ${SECONDKEY_SMTP_URL:-}
    SECONDKEY_MAIL_FROM: ${SECONDKEY_MAIL_FROM:-}
    # A proxy on this machine arrives from Docker's own gateway address.
    SECONDKEY_TRUSTED_PROXIES: ${SECONDKEY_TRUSTED_PROXIES:-172.16.0.0/12,192.168.0.0/16}

services:
  web:
    <<: *secondkey
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args:
        PYTHON_IMAGE: ${PYTHON_IMAGE:-python:3.13-slim}
    ports: ["127.0.0.1:${WEB_PORTS:-8000}:8000"]
    volumes: ["keys:/data"]
    healthcheck:
      test: [CMD, python3, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz')"]
      interval: 10s
      timeout: 10s
      start_period: 2m

  # The socket is as good as root on this machine, so only what starts sandboxes has it.
  worker:
    <<: *secondkey
    command: [worker]
    group_add: ["${DOCKER_GID:?set it in .env to the group that owns the Docker socket}"]
    volumes:
      - keys:/data
      - ${DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock

  postgres:
    image: ${POSTGRES_IMAGE:-postgres:17}
    command: [postgres, -c, max_connections=200]
    user: postgres
    restart: unless-stopped
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    shm_size: 256m
    networks: [storage]
    environment:
      POSTGRES_USER: secondkey
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
      PGDATA: /var/lib/postgresql/data
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=secondkey]
      interval: 5s
      start_period: 2m

  # It carries only nudges, so it keeps nothing on disk.
  redis:
    image: ${REDIS_IMAGE:-redis:7}
    command: [redis-server, --save, "", --appendonly, "no", --protected-mode, "no"]
    user: redis
    restart: unless-stopped
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    networks: [storage]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s

networks:
  storage:
    internal: true

volumes:
  keys: # keys.json. Without it the database cannot be read.
  database:
