#!/bin/sh
# Run this on each node, from cron or a timer, with a `monitor` token:
#
#     pilotage token create health-check --role monitor
#
# It holds the node while a check fails, and releases it when all pass. That token can release
# only its own hold, so an admin's drain stays in place.
set -eu
host=${1:-$(hostname)}
scratch=${SCRATCH:-/tmp}
fullest=${FULLEST_PERCENT:-95}

fault() {
    if ! probe=$(mktemp "$scratch/health.XXXXXX" 2>/dev/null); then
        echo "cannot write to $scratch"
        return
    fi
    rm "$probe"
    used=$(df -P "$scratch" | awk 'NR == 2 { print $5 + 0 }')
    [ "$used" -le "$fullest" ] || echo "$scratch is over $fullest% full"
}

reason=$(fault)
if [ -n "$reason" ]; then
    pilotage drain --update -- "$host" "$reason"
else
    pilotage undrain -- "$host"  # exits 1, naming them, while others hold the node
fi
