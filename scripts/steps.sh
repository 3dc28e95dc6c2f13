# shellcheck shell=bash
# Runs named steps, goes on after a failure, and sums up at the end, so that one run shows all that is wrong.

# shellcheck source=scripts/needs.sh
source scripts/needs.sh

summary=()
failures=0

# step NAME COMMAND...
step() {
    local name=$1 started=$SECONDS outcome=ok
    shift
    echo "== $name" >&2
    "$@" || { outcome=FAILED failures=$((failures + 1)); }
    summary+=("$(printf '%-7s %4d s  %s' "$outcome" $((SECONDS - started)) "$name")")
}

# step_needing "NEED..." NAME COMMAND...: skips the step if `provide` could not get one of the needs.
step_needing() {
    local needs
    read -ra needs <<<"$1"
    if has "${needs[@]}"; then
        step "${@:2}"
    else
        summary+=("$(printf '%-14s  %s' skipped "$2 (needs $1)")")
    fi
}

finish() {
    printf '%s\n' "" "${summary[@]}" >&2
    ((${#missing[@]} == 0)) || echo "Missing, so that what needs them was skipped: ${missing[*]}" >&2
    exit $((failures > 0))
}
