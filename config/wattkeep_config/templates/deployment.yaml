# How wattkeep reads this site, and whom it tells. Secrets are only named here.
#
#   wattkeep check --config deployment.yaml    polls everything once
#   wattkeep run --config deployment.yaml      watches, and caps nothing until you add --enforce
version: 1
site: $site

run:
  folder: state
  retention_s: 90d
  max_size: 2GB
  # token_env: WATTKEEP_PAGE_TOKEN # For a page that listens beyond 127.0.0.1.

gateway:
  grace_s: 1.5s # How long a second waits for late readings.
$scrape
  # PDUs and UPSs. Profiles: $snmp_profiles.
  # snmp:
$snmp
  # Meters. The profile is pm5000, or a file with your own map of registers.
  # modbus:
  #   - {device: $meter, address: "10.0.0.5", profile: pm5000}
  # jobs: {scheduler: slurm} # Unset, jobs come from the labels on GPU metrics.
  #   Or {file: jobs.csv}, or {kubernetes: {url: ..., token_file: ..., ca_file: ...}}.
  # listen: {address: 8186} # For readings that Telegraf or a script posts.

# To cap GPUs on other machines, list their BMCs.
# agent:
#   defaults: {user: wattkeep, password_env: BMC_PASSWORD, ca_file: bmc-ca.pem}
#   bmcs:
#     - {host: $hosts, url: "https://{host}-bmc"}

# receivers:
#   - url_env: ALERT_HOOK_URL
