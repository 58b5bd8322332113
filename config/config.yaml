# Autopilot's settings. Every key is optional, and an unknown one is an error.
# The project's file is .autopilot/config.yaml. Yours is config.yaml in ~/.config/autopilot, or in
# AUTOPILOT_HOME. Where both set a limit or a price, the project's wins.

# The team's Control Tower. Project file only; `autopilot init --tower URL` writes it.
# tower: https://tower.example

# Limits for one flight, across its resumes. Tokens are input plus output.
# Hooks enforce only the limits that are set here. `takeoff` uses these values for any that aren't.
budget:
  warn_cost: 10
  alert_cost: 25
  max_cost: 50
  warn_tokens: 500K
  alert_tokens: 1M
  max_tokens: 2M

# Prices in US dollars for a million tokens, for models that are unknown or that you get at another rate.
# The cache prices default to 0.1, 1.25 and 2 times `input`.
prices:
  house-model:
    input: 2
    output: 10
    cache_read: 0.20
    cache_write_5m: 2.50
    cache_write_1h: 4

# Hosts that may be sent a token over plain HTTP. Your own file only.
# allow_http: [tower.lan]
