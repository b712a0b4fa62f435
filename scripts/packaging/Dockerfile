# From the repository's root: docker build --file scripts/packaging/Dockerfile --tag lograil .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release && strip target/release/lograil

# It has libc, the CA certificates and the time zones.
FROM gcr.io/distroless/cc-debian12
COPY --from=build /source/target/release/lograil /usr/bin/lograil
ENTRYPOINT ["/usr/bin/lograil"]
