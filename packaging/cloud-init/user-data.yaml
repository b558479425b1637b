#cloud-config
# Installs rdma-agent at first boot from a signed mirror in the instance's own region.
# Fill in the five values from what `rdma-agent repo add` prints, and choose your cloud.
# Each machine type needs a published configuration. Without them, use --recipe NAME for --config.
write_files:
  - path: /root/install-rdma-agent
    permissions: "0700"
    content: |
      #!/bin/sh
      set -eu
      version='AGENT_VERSION'
      binary_url='BINARY_URL'
      binary_sha256='BINARY_SHA256'
      repository='REPOSITORY_URL' # May hold {region}, as in https://rdma-{region}.example.com
      root_sha256='ROOT_SHA256'

      installer=$(mktemp /root/rdma-agent.XXXXXX)
      trap 'rm -f "$installer"' EXIT
      # The network or the mirror may come up late.
      tries=0
      until curl -fsSL --connect-timeout 10 --speed-limit 1024 --speed-time 30 -o "$installer" "$binary_url"; do
        tries=$((tries + 1))
        [ "$tries" -lt 200 ] || exit 75
        sleep 3
      done
      echo "$binary_sha256  $installer" | sha256sum -c -
      chmod +x "$installer"
      # --cloud is needed on Volcengine, which cannot be identified offline. Add --if-needed for mixed fleets.
      "$installer" install "$version" --repo "$repository" --trust-sha256 "$root_sha256" \
        --cloud volcengine --config 'repo:{machine}' --retry-for 10m
      rdma-agent check --brief --wait 10m
runcmd:
  - /root/install-rdma-agent
