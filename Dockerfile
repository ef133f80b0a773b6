# The same contents as `cargo xtask image`, for those who build with a container engine.
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
# Naming the target keeps the flag from build scripts and macros, which cannot be static.
RUN target="$(rustc --print host-tuple)" \
 && RUSTFLAGS="-C target-feature=+crt-static" cargo build --locked --release --target "$target" \
      --package headroom-agent --package headroom-controller \
 && install -D -t /image "target/$target/release/headroom-agent" "target/$target/release/headroom-controller"

FROM scratch
COPY --from=build /image/ /
USER 65532:65532
ENTRYPOINT ["/headroom-agent"]
