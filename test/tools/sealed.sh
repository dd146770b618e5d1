# shellcheck shell=bash
# For the checks that install postern somewhere, and then run it where the only origin is a mock.

# shellcheck disable=SC2034 # for the scripts that read this one
proxy=http://127.0.0.1:3128

die() {
    echo "${0##*/}: $*" >&2
    exit 1
}

debian_mirror() {
    # shellcheck disable=SC2016 # $(REPO_URI) is for apt to expand
    apt-get indextargets --no-release-info --format '$(RELEASE) $(REPO_URI)' 'Component: main' |
        awk '$1 ~ /^(bookworm|trixie|(old)*stable)$/ && !found++ { print $2 }'
}

# expect WHAT EXPECTED ACTUAL
expect() {
    [[ $3 == "$2" ]] || die "$1: expected '$2', got '$3'"
    echo "${0##*/}: $1: $3"
}

wait_until() {
    for _ in {1..200}; do
        "$@" && return
        sleep 0.1
    done
    cat "$scratch"/*.log >&2
    die "gave up waiting for: $*"
}

fetch() {
    curl -q --silent --max-time 10 --noproxy '' "$@"
}

status_of() {
    fetch --output /dev/null --write-out '%{http_code}' "$@"
}

start_mock() {
    mkdir "$scratch/site"
    echo "hello from the mock" >"$scratch/site/greeting"
    /usr/bin/python3 -m http.server --bind 127.0.0.1 --directory "$scratch/site" 8080 \
        >"$scratch/mock.log" 2>&1 &
    wait_until fetch --proxy '' --output /dev/null http://127.0.0.1:8080/
}

make_scratch() {
    scratch=$(mktemp -d "/var/tmp/postern-${0##*/}.XXXXXX")
    trap 'rm -rf --one-file-system "$scratch"' EXIT
    chmod 0755 "$scratch"
}

# Whatever is started in the namespaces ends with them.
run_again_sealed() {
    unshare --net --mount --pid --fork --kill-child --mount-proc "$0" --sealed "$scratch"
}

# enter_sealed SCRATCH
enter_sealed() {
    (($$ == 1)) || die "--sealed is only for this script's own use"
    scratch=$1
    ip link set lo up
    start_mock
}
