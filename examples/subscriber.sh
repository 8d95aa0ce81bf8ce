#!/bin/sh
# Follows resource.acquire with curl, one JSON message a line, until the stream ends.
# Usage: subscriber.sh [CURSOR]     With the `cursor` of the last line seen, it goes on from there.
set -eu
: "${PILOTAGE_URL:?set it to the URL of the service}" "${PILOTAGE_TOKEN:?set it to a token}"

# The token comes on standard input, since `ps` shows a command line to every user.
# The service sends something every 5 s, so 15 s of silence means that it is gone.
exec curl --silent --show-error --fail-with-body --no-buffer --noproxy 127.0.0.1,localhost \
    --speed-limit 1 --speed-time 15 \
    ${PILOTAGE_CA:+--cacert "$PILOTAGE_CA"} \
    ${1:+--header "Last-Event-ID: $1"} \
    --header 'Accept: application/x-ndjson' \
    --header @- "$PILOTAGE_URL/v1/resource.acquire" <<END
Authorization: Bearer $PILOTAGE_TOKEN
END
