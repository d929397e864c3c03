# shellcheck shell=bash
# The released commit, which scripts/compat and bench/run hold this checkout against.
# Sourced from the top of the repository.

release=7b45fe2
RELEASED_SOURCE=$PWD/target/release-$release

unpack_release() {
    [[ ! -d $RELEASED_SOURCE ]] || return 0
    if ! git cat-file -e "$release^{commit}" 2>/dev/null; then
        echo "error: this clone lacks the released commit $release: run 'git fetch --unshallow'" >&2
        exit 1
    fi
    mkdir -p "$RELEASED_SOURCE.partial"
    git archive "$release" | tar -x -C "$RELEASED_SOURCE.partial"
    mv "$RELEASED_SOURCE.partial" "$RELEASED_SOURCE"
}

# Sets RELEASED_BIN to an optimised build of the release, unless it already names a binary.
build_release() {
    [[ -z ${RELEASED_BIN:-} ]] || return 0
    unpack_release
    export RELEASED_BIN=$RELEASED_SOURCE/target/release/oneseat
    [[ -x $RELEASED_BIN ]] || cargo build --release --locked \
        --manifest-path "$RELEASED_SOURCE/Cargo.toml" --target-dir "$RELEASED_SOURCE/target"
}
