# The controller's image: one binary and the C library, with no shell.
#   podman build --tag localhost/granary:0.1.0 .
FROM docker.io/library/rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --bin granary

FROM gcr.io/distroless/base-debian12:nonroot
COPY --from=build /source/target/release/granary /usr/local/bin/granary
EXPOSE 7465
ENTRYPOINT ["/usr/local/bin/granary"]
CMD ["serve"]
