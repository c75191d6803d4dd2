#!/bin/sh
# Downloads the crates that a Rust package or workspace needs, exactly as locked. It compiles nothing.
#
# ecosystem: rust
# inputs: Cargo.lock Cargo.toml .cargo/config.toml rust-toolchain.toml
# writes: Cargo.lock target/
set -eu
. "$(dirname "$0")/shared/install.sh"
need cargo
if is_tracked Cargo.lock; then
    cargo fetch --locked
else
    preserve Cargo.lock
    cargo fetch
fi
