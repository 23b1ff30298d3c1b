# The daemon and a warehouse. The daemon needs a token before its first start: docs/install.md has the commands.
services:
  siltline:
    build: .
    environment:
      DATABASE_URL: postgres://siltline:${WAREHOUSE_PASSWORD:?choose a password of letters and digits}@warehouse/warehouse
    env_file:
      # The variables that connections name in `url_env`.
      - {path: sources.env, required: false}
    ports:
      - 127.0.0.1:7420:7420
    depends_on:
      warehouse:
        condition: service_healthy
    restart: unless-stopped
    stop_grace_period: 1m

  warehouse:
    image: postgres:18
    environment:
      POSTGRES_USER: siltline
      POSTGRES_PASSWORD: ${WAREHOUSE_PASSWORD:?choose a password of letters and digits}
      POSTGRES_DB: warehouse
    ports:
      - 127.0.0.1:5432:5432
    volumes:
      - warehouse:/var/lib/postgresql
    shm_size: 1gb
    healthcheck:
      # Over TCP, because the image's first start answers on the socket before it is ready.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=siltline, --dbname=warehouse]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  warehouse:
