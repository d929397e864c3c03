# shellcheck shell=bash
# How the scripts run their steps and get their tools. Sourced from the top of the repository.

export TEST_TOOLS=${TEST_TOOLS:-$PWD/target/tools}

fail() {
    echo "error: $*" >&2
    exit 1
}

step() {
    printf '\n==> %s\n' "$*"
    "$@"
}

# Runs two commands at once, and fails if either does. The second one's output comes at the end.
together() (
    log=$(mktemp)
    trap 'cat "$log"; rm "$log"' EXIT
    # Unlike a background job, a part of a pipeline still ends on Ctrl-C.
    "$2" >"$log" 2>&1 | "$1"
)

is_installed() {
    PATH=$PATH:/usr/sbin command -v "$1" >/dev/null
}

# Installs those of the programs that are missing. Each has its Debian package's name.
install_programs() {
    local program missing=() sudo=()
    for program in "$@"; do
        is_installed "$program" || missing+=("$program")
    done
    [[ ${#missing[@]} -gt 0 ]] || return 0

    is_installed apt-get || fail "install ${missing[*]} with your package manager, then run this again"
    if [[ $EUID -ne 0 ]]; then
        is_installed sudo || fail "run 'apt-get install ${missing[*]}' as root, then run this again"
        sudo=(sudo)
    fi
    step "${sudo[@]}" apt-get update --quiet
    step "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install --quiet --yes --no-install-recommends "${missing[@]}"
}

# Installs a package from conda-forge in $TEST_TOOLS/$1, unless it is there. Fails without micromamba.
install_from_conda() {
    local prefix=$TEST_TOOLS/$1
    [[ -d $prefix/bin ]] && return 0
    is_installed micromamba &&
        step micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$2"
}

# Installs MySQL 8.4 and 9, or Debian's MariaDB where conda-forge is out of reach.
install_mysql() {
    if install_from_conda mysql mysql-server=8.4; then
        install_from_conda mysql9 mysql-server=9 || true
    elif ! is_installed mariadbd || ! is_installed my_print_defaults; then
        install_programs mariadb-server-core mariadb-client-core
    fi
}

# Installs an S3 server: SeaweedFS, or where conda-forge is out of reach, s3s-fs from its source.
install_s3() {
    local root=$TEST_TOOLS/s3s-fs
    install_from_conda seaweedfs seaweedfs=4 || [[ -x $root/bin/s3s-fs ]] ||
        step cargo install --debug --locked --features binary --root "$root" s3s-fs@0.14.1
}

# Installs the Python SignalR clients in an environment of their own, unless they are up to date.
install_python_clients() {
    local root=$TEST_TOOLS/python-clients wanted=tests/e2e/python/requirements.txt
    cmp --silent "$wanted" "$root/requirements.txt" && return 0
    python3 -c 'import ensurepip' 2>/dev/null || install_programs python3-venv
    step python3 -m venv "$root"
    step "$root/bin/pip" install --quiet --disable-pip-version-check --requirement "$wanted"
    cp "$wanted" "$root/"
}

# Installs the official Java client and what it needs, unless it is up to date.
install_java_client() {
    local root=$TEST_TOOLS/java-client wanted=tests/e2e/java/pom.xml
    is_installed javac || install_programs default-jdk-headless
    cmp --silent "$wanted" "$root/pom.xml" && return 0
    is_installed mvn || install_programs maven
    rm -rf "$root"
    step mvn --batch-mode --quiet --file "$wanted" dependency:copy-dependencies "-DoutputDirectory=$root"
    cp "$wanted" "$root/"
}

# Installs the npm packages, unless they are newer than the lock file.
install_npm_packages() {
    if [[ ! tests/e2e/node_modules/.package-lock.json -nt tests/e2e/package-lock.json ]]; then
        step npm --prefix tests/e2e ci --engine-strict --no-audit --no-fund
    fi
}

is_installed cargo || fail "Rust is not installed: see https://rustup.rs"
is_installed npm || fail "Node.js 20 or later is not installed, with npm: see https://nodejs.org"
