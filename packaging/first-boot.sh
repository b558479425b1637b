#!/bin/sh
# Installs rdma-agent, and keeps trying across reboots until that has worked. Delete this file to give up.
set -u
mirrors='' binaries='' region='' region_url='' token_url='' token_header='' helper='' client_cert='' client_key=''
ca_cert='' proxy=''
# VALUES
self=/var/lib/rdma-agent/first-boot.sh
unit=rdma-agent-first-boot.service
installer=/usr/libexec/rdma-agent/first-boot
export PATH="${PATH:-/bin}:/usr/sbin:/usr/bin:/sbin:/bin" RDMA_AGENT_FIRST_BOOT=1
[ -z "$proxy" ] || export http_proxy="$proxy" https_proxy="$proxy"

# curl reads its options from stdin, since other users can see its arguments.
option() {
    [ -z "$2" ] || printf '%s = "%s"\n' "$1" "$(printf %s "$2" | sed 's/[\\"]/\\&/g')"
}

ask_metadata() {
    { option url "$1" && option header "$2"; } | curl -qfs -m 5 --noproxy '*' -X "$3" -K -
}

find_region() {
    [ -n "$region" ] || region=$(sed -n 's/^ *"region": "\(.*\)".*/\1/p' /run/cloud-init/instance-data.json 2>/dev/null | tail -n 1)
    if [ -z "$region" ] && [ -n "$region_url" ]; then
        token=$(ask_metadata "$token_url" "$token_header-ttl-seconds: 60" PUT)
        region=$(ask_metadata "$region_url" "${token:+$token_header: $token}" GET)
    fi
    case $region in *[!a-zA-Z0-9-]*) region= ;; esac
}

origin_of() {
    printf '%s\n' "$1" | sed -E 's,^([^:]*://)([^/?]*@)?([^/?]*).*,\1\3,'
}

credentials() {
    option cert "$client_cert"
    option key "$client_key"
    [ -n "$helper" ] || return 0
    token=$("$helper" "$1" </dev/null 2>/dev/null | head -n 1)
    case $token in
    *' '*) option header "Authorization: $token" ;;
    ?*) option header "Authorization: Bearer $token" ;;
    esac
}

# It follows redirects itself, so that only the mirror gets the credentials.
fetch() {
    url=$1 origin=$(origin_of "$1")
    for _ in 1 2 3 4 5 6 7 8 9 10; do
        url=$({
            option url "$url" && option cacert "$ca_cert"
            [ "$(origin_of "$url")" != "$origin" ] || credentials "$origin"
        } | curl -qfsSg --connect-timeout 5 --speed-limit 1024 --speed-time 30 --max-filesize 200000000 \
            -w '%{redirect_url}' -o "$installer" -K -) || return
        case $url in http://* | https://*) ;; *) return 0 ;; esac
    done
    return 1
}

is_whole() {
    echo "$sha256  $installer" | sha256sum --status -c 2>/dev/null
}

get_installer() {
    command -v curl >/dev/null || { echo "curl is not installed" && return 1; }
    path=$(echo "$binaries" | grep -- "-$(uname -m)\$") || { echo "no installer is published for $(uname -m)" && return 1; }
    sha256=${path#targets/} && sha256=${sha256%%.*}
    mkdir -p "${installer%/*}"
    case $mirrors in *'{region}'*) find_region ;; esac
    printf '%s\n' "$mirrors" | sed "s/[{]region[}]/${region:-&}/g" | while read -r mirror && ! is_whole; do
        base=${mirror%%\?*}
        case $mirror in
        *'{region}'*) echo "cannot learn the region" ;;
        *) fetch "${base%/}/$path${mirror#"$base"}" && is_whole || echo "$(origin_of "$mirror") has not given the installer with its hash" ;;
        esac
    done
    is_whole && chmod 755 "$installer"
}

attempt() {
    get_installer || return
    printf '%s\n' "$mirrors" | "$installer" install --repo-file /dev/stdin "$@" || return
    rm -f "$installer" "$self" "/etc/systemd/system/$unit" "/etc/systemd/system/multi-user.target.wants/$unit"
    rmdir "${installer%/*}" "${self%/*}" 2>/dev/null || true
}

# The unit makes every try, and the boot waits for the first few.
if [ -z "${RDMA_AGENT_RETRIES:-}" ]; then
    cat >"/etc/systemd/system/$unit" <<END
[Unit]
Description=Install rdma-agent as the user data asks
ConditionPathExists=$self
After=network.target
[Service]
Environment=RDMA_AGENT_RETRIES=1
ExecStart=/bin/sh $self
Restart=on-failure
RestartSec=60
[Install]
WantedBy=multi-user.target
END
    rm -f /run/rdma-agent-first-try
    systemctl -q --no-reload enable "$unit" && sync -f "$self" /etc && systemctl -q restart "$unit" || exit
    timeout 120 sh -c "while [ -e $self ] && [ ! -e /run/rdma-agent-first-try ]; do sleep 0.05; done"
    # The network or the mirror may just be late.
    timeout 20 sh -c "while [ -e $self ]; do sleep 0.05; done" && exit
    echo "rdma-agent is not set up yet, and that is tried in the background: journalctl -u $unit" >&2
    exit 75
fi

pause=2
while [ -e "$self" ] && ! attempt "$@"; do
    : >/run/rdma-agent-first-try
    echo "trying again in about $pause s"
    sleep $((pause + $(od -An -N2 -tu2 /dev/urandom) % pause))
    pause=$((pause < 300 ? pause * 2 : pause))
done
rm -f /run/rdma-agent-first-try
