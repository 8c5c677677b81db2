# A gateway in front of hosted language models. The providers' keys stay here, in
# OPENAI_API_KEY and ANTHROPIC_API_KEY. Each team gets a key of its own, and points
# its SDK's base URL at Stint. Make a key with:
#   stint apikey --file examples/keys/llm.yaml --user alice --org acme
identity:
  api_keys: {header: Authorization, file: keys/llm.yaml}
upstreams: # a caller with no key gets 401, and no team can reach what another has stored
  - name: anthropic
    match: [{path: /v1/messages*}, {header: {Anthropic-Version: "*"}}] # both providers have a /v1/files
    url: https://api.anthropic.com
    headers: {X-Api-Key: {env: ANTHROPIC_API_KEY}}
  - name: openai
    url: https://api.openai.com
    headers: {Authorization: {env: OPENAI_API_KEY, scheme: Bearer}}
# For a million tokens. These are examples: put in what your providers charge you, and
# keep the default as high as the dearest model that a team could ask for. A call that
# asks for something with no price here, such as speech, gets 403 and the price to add.
prices:
  "gpt-4o-mini*": {input: 0.15, cached_input: 0.075, output: 0.60}
  "claude-sonnet*": {input: 3, cached_input: 0.30, cache_write: 3.75, cache_write_1h: 6, output: 15}
  text-embedding-3-small: {input: 0.02, output: 0}
  "omni-moderation*": {input: 0, output: 0}
  default: # every model shares these tiers, regions and fees
    input: 15
    cache_write: 18.75
    cache_write_1h: 30
    output: 75
    tiers: {batch: 0.5, flex: 0.5, priority: 2}
    regions: {us: 1.1}
    fees: {web_search: 0.01, file_search: 0.0025} # for one use
# A call reserves an estimate, which is settled from the usage in the response.
rules:
  - {name: requests, by: org, rate: 60/min, plans: {batch: unlimited}}
  - {name: tokens, by: org, rate: 90000/min, cost: llm, plans: {batch: unlimited}}
  - {name: budget, by: org, rate: $500/month, cost: llm, plans: {batch: $10k/month}, meter: true}
  - {name: streams, by: org, concurrency: 8, plans: {batch: unlimited}}
