# A login endpoint. A try is counted before it runs and given back if it succeeds,
# so only failures count, and guesses sent at once cannot slip past.
trusted_proxies: private
rules:
  # Guessing at one account. The address is in the key, so that a guesser
  # elsewhere cannot lock the owner out.
  - &failures
    name: guessing
    match: {method: POST, path: /login}
    by: [ip, "json:email"]
    rate: 5/15m
    count: {status: [401, 403]}
    hide_remaining: true
    message: Too many failed sign-ins. Try again in {retryAfter} seconds.

  # One password on many accounts. An office's typing mistakes stay under this.
  - {<<: *failures, name: spraying, by: ip, rate: 50/15m}

  # Many addresses on one account. To refuse would lock the owner out, so the
  # application gets "Stint-Degraded: targeted" and can ask for a second factor.
  - {<<: *failures, name: targeted, by: "json:email", rate: 20/h, over: degrade}
