# shellcheck shell=bash
# shellcheck disable=SC2034 # $root is for the scripts that source this one
# What the packaging tests share. Sourcing it moves into an empty folder that is removed at exit.
set -euo pipefail
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
root=$(cd "$here/../../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

fail() {
    echo "failed: $*" >&2
    exit 1
}

skip() {
    echo "skipped: ${0##*/}: $*"
    exit 77
}

needs() {
    local program
    for program; do
        type -P "$program" >/dev/null || skip "$program is not installed"
    done
}

# extract_c_blocks PAGE FOLDER: writes the page's C blocks to FOLDER/1.c, 2.c and so on, marked so
# that the compiler's messages point into the page.
extract_c_blocks() {
    mkdir -p "$2"
    awk -v folder="$2" '
        /^ *```c *$/ { file = folder "/" ++count ".c"; print "#line " FNR + 1 " \"" FILENAME "\"" >file; next }
        /^ *```/ { file = "" }
        file { print >file }' "$1"
}
