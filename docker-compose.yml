# A throwaway server for `scripts/test --docker` and `scripts/bench --docker`.
services:
  postgres:
    image: postgres:17
    command: >-
      postgres -c max_connections=1200 -c shared_buffers=256MB
      -c fsync=off -c full_page_writes=off -c jit=off
    environment:
      POSTGRES_PASSWORD: pqpool
    ports:
      - "127.0.0.1::5432" # any free port; `docker compose port postgres 5432` names it
    shm_size: 256mb
    healthcheck:
      # Over TCP: while the image initializes, a temporary server answers on the Unix socket.
      test: ["CMD", "pg_isready", "--host=127.0.0.1", "--username=postgres"]
      interval: 1s
      timeout: 3s
      retries: 60
