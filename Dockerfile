FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked

FROM debian:bookworm-slim
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates \
 && rm -rf /var/lib/apt/lists/*
COPY --from=build /src/target/release/siltline /usr/local/bin/
USER nobody
EXPOSE 7420
ENTRYPOINT ["siltline"]
CMD ["serve", "--listen", "0.0.0.0:7420"]
