# shellcheck shell=bash

# GCC 12's sanitizers crash where the kernel randomises 32 bits of each address. Some containers
# forbid turning that off.
with_fixed_addresses() {
    if setarch -R true 2>/dev/null; then
        setarch -R "$@"
    else
        "$@"
    fi
}
