# A gateway to a language model. Each call reserves an estimate of its tokens,
# which is settled from the usage in the response. Make a key with:
#   stint apikey --file examples/keys/llm.yaml --user alice --org acme
identity:
  api_keys: {header: Authorization, file: keys/llm.yaml}
block:
  - {anonymous: true}
rules:
  - {name: requests, by: org, rate: 60/min, plans: {batch: unlimited}}
  - {name: tokens, match: {method: POST}, by: org, rate: 90000/min, cost: llm, plans: {batch: unlimited}}
  - {name: budget, match: {method: POST}, by: org, rate: 5M/month, cost: llm, plans: {batch: 100M/month}}
  - {name: streams, by: api_key, concurrency: 8, plans: {batch: unlimited}}
