# A crawler. An address past its limit is refused. After 100 refusals in a minute
# it is banned: for 10 minutes, then 20, then 40, up to a day. Bans end by themselves.
trusted_proxies: private
exempt:
  - {path: /robots.txt}
rules:
  - name: visitors
    by: ip
    rate: 120/min
    ban: {after: 100/min, for: 10m, max: 24h}
    message: Slow down, and come back in {retryAfter} seconds.
