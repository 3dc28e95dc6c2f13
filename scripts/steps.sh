# shellcheck shell=bash
# Runs named steps, goes on after a failure, and sums up at the end, so that one run shows all that is wrong.

summary=()
failures=0

# step NAME COMMAND...
step() {
    local name=$1 started=$SECONDS outcome=ok
    shift
    echo "== $name" >&2
    "$@" || { outcome=FAILED failures=$((failures + 1)); }
    summary+=("$(printf '%-6s %4d s  %s' "$outcome" $((SECONDS - started)) "$name")")
}

finish() {
    printf '%s\n' "" "${summary[@]}" >&2
    exit $((failures > 0))
}
