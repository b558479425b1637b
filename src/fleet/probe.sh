#!/bin/sh
# rdma-agent's fleet probe. It reads, changes nothing, and prints one framed line.
# Usage: sh probe.sh [NONCE]
# shellcheck disable=SC2016

field() {
    reply="$reply|$1=$2"
}

# Sets `line` to the first line of a file, without starting a program.
first_line() {
    line=
    [ -r "$1" ] && IFS= read -r line 2>/dev/null <"$1"
    [ -n "$line" ]
}

# Sets `list` to the words of $1 and the word $2, each once.
add_word() {
    case " $1 " in
    *" $2 "*) list=$1 ;;
    *) list="${1:+$1 }$2" ;;
    esac
}

package() {
    if [ -s /var/lib/dpkg/status ] && command -v dpkg-query >/dev/null; then
        listed=$(dpkg-query -W -f '${db:Status-Want} ${db:Status-Status} ${Version} ${Provides}' rdma-agent 2>/dev/null)
        [ $? -le 1 ] || listed=unreadable
        field format deb
        verify='dpkg --verify'
        case $listed in hold*) field upgrade.held 'dpkg holds it' ;; esac
        listed=${listed#* }
    elif command -v rpm >/dev/null; then
        listed=$(rpm -q --qf 'installed %{VERSION}-%{RELEASE} [%{PROVIDENAME} ]\n' rdma-agent 2>&1)
        field format rpm
        verify='rpm --verify --nodeps --noscripts'
        if grep -Eqs '^([0-9]+:)?rdma-agent-[0-9]|^solvable_name: *rdma-agent$|^name *= *"rdma-agent"' \
            /etc/dnf/plugins/versionlock.list /etc/yum/pluginconf.d/versionlock.list /etc/dnf/versionlock.toml /etc/zypp/locks; then
            field upgrade.held 'it has a version lock'
        fi
        case $listed in
        *error:*) listed=unreadable ;;
        *"is not installed"*) listed= ;;
        *installed*installed*) listed="listed-twice ${listed##*installed }" ;;
        *installed*) listed="installed ${listed##*installed }" ;;
        *) listed=unreadable ;;
        esac
    else
        listed=
    fi
    case $listed in not-installed* | config-files*) listed= ;; esac
    # shellcheck disable=SC2086
    set -- $listed
    field state "$1"
    field version "$2"
    case $listed in *rdma-agent-rs*) field ours 1 ;; *) return ;; esac
    if $verify rdma-agent 2>/dev/null | grep -q '^..5.* /usr/bin/rdma-agent$'; then field changed 1; fi
}

# What the installer has stored. Its files have one key on each line, indented by depth.
records() {
    set --
    for file in journal trial channel trust; do
        [ ! -r /var/lib/rdma-agent/$file.json ] || set -- "$@" /var/lib/rdma-agent/$file.json
    done
    [ $# = 0 ] || reply=$reply$(awk -F'"' '
        function say(name, text) { gsub(/[|]/, "/", text); printf "|%s=%.200s", name, text }
        { value = $0; sub(/^ *"[^"]*": "?/, "", value); sub(/"?,?$/, "", value) }
        /^  "/ { top = $2 }
        value == "null" { next }
        { file = FILENAME; gsub(/.*\/|[.]json/, "", file); key = /^  "/ ? file "." top : /^    "[^"]*":/ ? file "." top "." $2 : "" }
        key == "journal.pending" { say("upgrade.interrupted", "it has not finished") }
        key == "journal.current.version" { say("journal_version", value) }
        key ~ /^journal.current.(sha256|signed|installed_at)$/ || key ~ /^trust.(root_version|source.region)$/ { say($2, value) }
        key == "journal.rolled_back_at" { back = value }
        top == "failed" && $2 == "version" { failed = value }
        top == "failed" && $2 == "reason" { reason = failed ": " value }
        top == "failed" && $2 == "time" { failed_at = value }
        key == "trial.until" { say("upgrade.on-trial", "until " value) }
        key == "trial.failure" { say("failure", value) }
        key == "channel.name" { say("channel", value) }
        key == "channel.waiting" { say("upgrade.waiting", value) }
        key == "channel.error" { say("channel_error", value) }
        top == "yanked" && /^    "/ { yanked = yanked " " $2 }
        END {
            printf "|yanked=%.2000s", yanked
            if (back != "") say("upgrade.rolled-back", failed_at == back ? reason : "at " back)
        }' "$@")
    [ ! -r /run/rdma-agent/restarts ] ||
        field crashes "$(awk -v now="$(date +%s)" 'NR > 1 && now - $1 <= 3600 { count++ } END { print count + 0 }' /run/rdma-agent/restarts)"
}

place() {
    field distro "$(awk -F= '{ gsub(/["|]/, "", $2); value[$1] = $2 } END { print value["ID"], value["VERSION_ID"] }' /etc/os-release 2>/dev/null)"
    [ ! -r /run/cloud-init/instance-data.json ] ||
        field region "$(awk -F'"' '$2 == "region" { region = $4 } END { print region }' /run/cloud-init/instance-data.json)"
}

service() {
    for property in $(systemctl show -p ActiveState -p MainPID -p NRestarts rdma_agent.service 2>/dev/null); do
        case $property in
        ActiveState=*) field service "${property#*=}" ;;
        NRestarts=*) field restarts "${property#*=}" ;;
        MainPID=[1-9]*) case $(readlink "/proc/${property#*=}/exe") in *" (deleted)") field replaced 1 ;; esac ;;
        esac
    done
    said=$(timeout 20 /etc/sysop/rdma_service/agent_tobhpc/rdma-agent-check 2>&1)
    field check $?
    # An error's last line is only its hint.
    case $said in *" hint: "*) said=${said%?" hint: "*} ;; esac
    field said "$(printf '%.200s' "${said##*
}" | tr '|' /)"
    [ -w /etc/passwd ] && field root 1
}

hardware() {
    accelerators=0 adapters=0
    for device in /sys/bus/pci/devices/*; do
        first_line "$device/class" || continue
        case $line in 0x06* | 0x08*) continue ;; *) class=$line ;; esac
        first_line "$device/vendor" && vendor=$line
        first_line "$device/device"
    # shellcheck disable=SC2195 # The name in capitals is replaced by the drivers' PCI ids.
        case $vendor:$class:$line in
        0x10de:0x03* | 0x1002:0x0302* | 0x1002:0x0380* | 0x1002:0x12* | 0x19e5:0x12* | 0x1da3:0x12*)
            accelerators=$((accelerators + 1))
            chip=$line
            ;;
        ADAPTERS_OF_KNOWN_DRIVERS | *:0x0207* | *:0x0c06*) adapters=$((adapters + 1)) ;;
        esac
    done
    field accelerators $accelerators
    field adapters $adapters
    first_line /sys/class/dmi/id/product_name
    field kind "$line${chip:+ with $chip}"
}

nics() {
    count=0 firmware='' mtu='' tclass='' driver='' pfc='' modules=''
    for device in /sys/class/infiniband/*; do
        [ -e "$device" ] || continue
        count=$((count + 1))
        first_line "$device/fw_ver" && add_word "$firmware" "$line" && firmware=$list
        first_line "$device/tc/1/traffic_class" && add_word "$tclass" "${line#*=}" && tclass=$list
        first_line "$device/device/driver/module/version" && add_word "$driver" "$line" && driver=$list
        while IFS='=' read -r key line; do
            [ "$key" = DRIVER ] && add_word "$modules" "$line" && modules=$list
        done 2>/dev/null <"$device/device/uevent"
        first_line "$device/parent"
        for net in "$device"/device/net/* "/sys/class/net/${line:-/}"; do
            first_line "$net/mtu" || continue
            add_word "$mtu" "$line" && mtu=$list
            command -v dcb >/dev/null || continue
            for word in $(dcb pfc show dev "${net##*/}" prio-pfc 2>/dev/null); do
                case $word in *:on) add_word "$pfc" "${word%:*}" && pfc=$list ;; 7:off) pfc=${pfc:-none} ;; esac
            done
        done
    done
    field nics $count
    [ $count -gt 0 ] || return
    # iproute2 before 5.11 has no dcb. The service knows the value where it manages it.
    if ! command -v dcb >/dev/null; then
        pfc=$(awk -F'"' '$2 == "setting" { name = $4 }
            $2 == "found" && name == "qos.pfc" { sub(/^priority /, "", $4); sub(/^off$/, "none", $4); print $4 }' \
            /run/rdma-agent/status.json 2>/dev/null | tr , '\n' | awk 'NF && !seen[$0]++' | paste -sd ' ')
        [ -n "$pfc" ] || field fact.not_compared qos.pfc
    fi
    first_line /proc/sys/kernel/osrelease
    field fact.driver "${driver:-in kernel $line}"
    field nic_driver "$modules"
    field fact.firmware "$firmware"
    field fact.mtu "$mtu"
    field fact.qos.pfc "$pfc"
    field fact.qos.traffic_class "$tclass"
}

# What only our service can read, from its status file and its list of generations.
settings() {
    [ -r /run/rdma-agent/status.json ] || return
    set -- /run/rdma-agent/status.json /var/lib/rdma-agent/generations.json
    [ -r "$2" ] || set -- "$1"
    reply=$reply$(awk -F'"' '
        $2 == "setting" { name = $4 }
        $2 == "nic" { nic = $4 }
        $2 == "note" && name == "link.flaps" { sub(/;.*/, "", $4); flaps = flaps (flaps == "" ? "" : "; ") nic " " $4 }
        $2 == "found" && $4 != "" && name ~ /^(qos\.(tos|trust|ets)|congestion\.)/ && !seen[name, $4]++ {
            value[name] = (value[name] == "" ? "" : value[name] "; ") $4
        }
        $2 == "config_digest" { value["config.digest"] = $4 }
        $2 == "config_error" && $4 != "" { value["config.pending"] = "rejected edit" }
        $2 == "action" && $4 == "deferred" { value["config.pending"] = "deferred" }
        FILENAME ~ /generations/ && $2 == "unconfirmed" { value["config.pending"] = "unconfirmed" }
        END {
            for (name in value) printf "|fact.%s=%.200s", name, value[name]
            if (flaps != "") printf "|flaps=%.400s", flaps
        }' "$@")
}

probe() {
    PATH=$PATH:/usr/sbin:/sbin LC_ALL=C
    export PATH LC_ALL
    reply=
    field nonce "$1"
    first_line /proc/sys/kernel/hostname
    field host "$line"
    package
    place
    [ -z "$listed" ] || { service; records; }
    hardware
    nics
    settings
    # In two parts, so that a collector that echoes this script shows no reply.
    printf '%s%s%s|end' '@rdma-agent-' 'probe/1' "$reply" | tr -c ' !#-[]-~' '?'
    echo
}

echo
probe "${1:-}" </dev/null
