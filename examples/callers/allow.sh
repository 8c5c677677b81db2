#!/bin/sh
# Asks one rule about one key, and prints the decision.
curl --silent --show-error --fail-with-body "${STINT_URL:-http://127.0.0.1:8081}/v1/allow" \
	--header "Stint-Token: $STINT_DECIDE_TOKEN" \
	--data '{"rules": [{"rule": "exports", "key": "u_42"}]}'
