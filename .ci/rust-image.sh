#!/bin/bash
# Makes the image named by $1, which stands in for the official Rust image where nothing can be
# pulled: Debian, a C compiler, this machine's toolchain, and the crates in Cargo.lock.
source .ci/lib.sh

root=$(mktemp -d)
trap 'rm -rf --one-file-system "$root"' EXIT
chmod 755 "$root"

apt_install debootstrap
debootstrap --variant=minbase --include=gcc,libc6-dev,ca-certificates bookworm "$root" >/dev/null
rm "$root"/var/cache/apt/archives/*.deb
cp -a "$(rustc --print sysroot)"/{bin,lib} "$root/usr/local"
mkdir "$root/.cargo"
cargo vendor --locked "$root/vendor" 2>/dev/null | sed "s|$root||" >"$root/.cargo/config.toml"
# Optimising would take a third of CI's time. This binary is larger and slower than the real one.
printf '%s\n' '[profile.release]' 'opt-level = 0' 'lto = "off"' 'codegen-units = 16' \
    'package.lz4_flex.opt-level = 2' 'package.xxhash-rust.opt-level = 2' >>"$root/.cargo/config.toml"
tar -C "$root" -c . | docker import --change 'ENV PATH=/usr/local/bin:/usr/bin' - "$1"
