# shellcheck shell=sh
# Shared by the deb's and the rpm's scripts. None of these steps may fail the transaction.

unit=rdma_agent.service
sysop=/etc/sysop/rdma_service
checker=$sysop/agent_tobhpc/rdma-agent-check
state=/var/lib/rdma-agent
config=/etc/rdma-agent/config.toml
topology=/run/nvidia-topologyd/virtualTopology.xml
note=/run/rdma-agent.unit-state
vendor_note=/run/rdma-agent.replaces-vendor

# An image builder may lend its own /run to a chroot. Nothing there is then ours.
# shellcheck disable=SC3013 # dash, bash and busybox all have -ef.
run_is_borrowed() {
    [ -d /run/systemd/system ] && ! { [ / -ef /proc/1/root ] && grep -qsx systemd /proc/1/comm; }
}

systemd_runs() {
    [ -d /run/systemd/system ] && [ "${SYSTEMD_OFFLINE:-}" != 1 ] && ! run_is_borrowed
}

systemd_runs || export SYSTEMD_OFFLINE=1

unit_is_ours() {
    grep -qs 'rdma-agent run' "/lib/systemd/system/$unit" "/usr/lib/systemd/system/$unit"
}

# Writes the file systems that hold these paths to disk, so that a power cut loses nothing.
flush() {
    sync -f "$@" 2>/dev/null || true
}

# Moves other people's files out of the way. The copy is on disk before the original goes.
rescue() {
    mkdir -p "$state/rescued" &&
        rescued=$(mktemp -d "$state/rescued/$(date -u +%Y%m%dT%H%M%SZ).XXXX") &&
        cp -a "$1" "$rescued/" &&
        flush "$rescued" &&
        rm -rf "$1" &&
        echo "rdma-agent: moved $1, which no package owns, to $rescued"
}

# The old package's removal script may stop and disable the unit even on an upgrade.
note_unit_state() {
    enabled=enabled active=active
    if systemctl cat "$unit" >/dev/null 2>&1 || unit_is_ours; then
        systemctl -q is-enabled "$unit" 2>/dev/null || enabled=disabled
        case $(systemctl is-active "$unit" 2>/dev/null) in
        inactive) active=stopped ;;
        esac
    fi
    echo "$enabled $active" >"$note" || true
}

forget_unit_state() {
    rm -f "$note" || true
}

# For an upgrade, before our files are there. On a VM, only the vendor's file pairs GPUs with NICs.
note_vendor() {
    systemd_runs || return 0
    rm -f "$vendor_note" || true
    [ ! -e /usr/bin/rdma-agent ] || return 0
    : >"$vendor_note" || true
    if [ -s "$topology" ] && ! grep -qs 'Written by rdma-agent' "$topology"; then
        install -D -m 644 "$topology" "$state/vendor-topology.xml" || true
    fi
}

# The next boot would lose what the vendor's agent has set. A command of ours sees to that itself.
keep_vendors_settings() {
    [ -e "$vendor_note" ] && systemd_runs || return 0
    rm -f "$vendor_note" || true
    [ -z "${RDMA_AGENT_UNIT_STATE:-}" ] && [ ! -e "$config" ] || return 0
    { mkdir -p "${config%/*}" && timeout 120 /usr/bin/rdma-agent config capture --out "$config"; } || true
}

start_is_forbidden() {
    [ -x /usr/sbin/policy-rc.d ] || return 1
    verdict=0
    /usr/sbin/policy-rc.d "$unit" start >/dev/null 2>&1 || verdict=$?
    [ "$verdict" = 101 ]
}

remove_if_it_holds() {
    if grep -qs "$1" "$2"; then
        rm -f "$2" || true
    fi
}

# After a failed rollback, the installer may have left a unit that runs the old agent from a copy.
end_stopgap() {
    run_is_borrowed || remove_if_it_holds rdma-agent.old "/run/systemd/system/$unit"
    rm -f "$state/rdma-agent.old" || true
}

activate() {
    wanted=${RDMA_AGENT_UNIT_STATE:-$(cat "$note" 2>/dev/null || echo enabled active)}
    forget_unit_state
    keep_vendors_settings
    end_stopgap
    { mkdir -p "${checker%/*}" && ln -sfn /usr/bin/rdma-agent "$checker"; } || true
    # A vendor's copy in /etc would hide our unit.
    copy=/etc/systemd/system/$unit
    if grep -qs "$sysop" "$copy" && ! grep -qs 'rdma-agent run' "$copy"; then
        rescue "$copy" || true
        rm -f "/etc/systemd/system/multi-user.target.wants/$unit" || true
    fi
    case $wanted in
    enabled*) systemctl -q --no-reload enable "$unit" 2>/dev/null || true ;;
    esac
    flush /usr/bin /etc
    systemd_runs || return 0
    systemctl daemon-reload || true
    case $wanted in
    *active) start_is_forbidden || timeout 60 systemctl restart "$unit" || true ;;
    esac
}

# A command of ours that removes the package sees to these itself, and may be running as one of them.
end_own_units() {
    [ ! -e /run/rdma-agent.lock ] || run_is_borrowed || return 0
    for own in rdma-agent-trial.service rdma-agent-update.timer rdma-agent-update.service; do
        if [ -e "/etc/systemd/system/$own" ] && systemd_runs; then
            systemctl -q stop "$own" 2>/dev/null || true
        fi
        rm -f "/etc/systemd/system/$own" /etc/systemd/system/*.wants/"$own" || true
    done
    rm -f "$state/trial.json" "$state/watcher" "$state/channel.json" "$state/update.env" \
        /usr/libexec/rdma-agent/watcher /usr/libexec/rdma-agent/updater || true
}

deactivate() {
    end_own_units
    # Nothing may be left of the package by the deadline.
    if ! run_is_borrowed && grep -qs '"unconfirmed": {' "$state/generations.json"; then
        rdma-agent config guard --because 'the package was removed first' || true
    fi
    if systemd_runs; then
        systemctl -q stop "$unit" 2>/dev/null || true
    fi
    systemctl -q --no-reload disable "$unit" 2>/dev/null || true
}

# It deletes only with rmdir, so it cannot delete a file. Minimal images have no find.
remove_empty_folders() {
    if [ -d "$1" ] && [ ! -L "$1" ]; then
        for member in "$1"/*; do
            remove_empty_folders "$member"
        done
        rmdir "$1" 2>/dev/null || true
    fi
}

clean_up() {
    end_stopgap
    [ ! -L "$checker" ] || rm -f "$checker" || true
    remove_empty_folders "$sysop"
    if [ -e "$sysop" ] || [ -L "$sysop" ]; then
        rescue "$sysop" || true
    fi
    for file in \
        /etc/security/limits.d/99-rdma-agent.conf \
        /etc/systemd/system.conf.d/99-rdma-agent.conf \
        /etc/tmpfiles.d/rdma-agent-governor.conf \
        /etc/udev/rules.d/60-rdma-persistent-naming.rules \
        /etc/systemd/system/multi-user.target.wants/rdma-agent-acs.service \
        /etc/systemd/system/rdma-agent-acs.service; do
        remove_if_it_holds 'Written by rdma-agent' "$file"
    done
    remove_if_it_holds rdma_agent_healthy "$(readlink "$state/metrics" || true)"
    rm -f "$state/metrics" /usr/libexec/rdma-agent/watchdog-* || true
    if ! run_is_borrowed; then
        remove_if_it_holds 'Written by rdma-agent' "$topology"
        rm -rf /run/rdma-agent "$note" "$vendor_note" || true
        rmdir /run/nvidia-topologyd 2>/dev/null || true
    fi
    rmdir /etc/sysop /etc/systemd/system.conf.d /usr/libexec/rdma-agent 2>/dev/null || true
    if systemd_runs; then
        systemctl daemon-reload || true
        systemctl reset-failed "$unit" 2>/dev/null || true
    fi
}

purge() {
    # `rdma-agent uninstall` has dpkg forget the package, and decides about the data itself.
    [ -z "${RDMA_AGENT_KEEP_DATA:-}" ] || return 0
    rm -rf /etc/rdma-agent /var/log/rdma/rdma_cc_tool.log* /usr/libexec/rdma-agent || true
    for member in "$state"/* "$state"/.[!.]*; do
        [ "$member" = "$state/rescued" ] || rm -rf "$member" || true
    done
    rmdir "$state" /var/log/rdma 2>/dev/null || true
}
