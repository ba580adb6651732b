# Sourced by the other scripts: moves to the root of the checkout, and defines their helpers.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# The example service and the benchmarks are packages of their own, but share many dependencies.
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$PWD/target}"

# The optional features of cacheable-runtime.
FEATURES=(metrics redis tokio tracing)

# Shows a command, then runs it.
run() {
    echo "==> $*" >&2
    "$@"
}

is_installed() {
    case $1 in
        # Debian keeps PostgreSQL's server programs off the PATH.
        postgresql) command -v initdb || compgen -G '/usr/lib/postgresql/*/bin/initdb' ;;
        *) command -v "$1" ;;
    esac >/dev/null
}

# Installs those of the given Debian packages whose programs are missing.
require() {
    local package missing=() sudo=()
    for package; do
        is_installed "$package" || missing+=("$package")
    done
    ((${#missing[@]})) || return 0

    ((EUID == 0)) || sudo=(sudo)
    if ! is_installed apt-get || { ((EUID != 0)) && ! is_installed sudo; }; then
        echo "error: missing ${missing[*]}. Install with your package manager," \
            "put the programs on the PATH (for postgresql: initdb and pg_ctl), and run this again." >&2
        exit 1
    fi
    run "${sudo[@]}" apt-get update -qq
    run "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}"
}
