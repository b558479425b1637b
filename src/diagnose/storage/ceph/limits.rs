//! Checks that OSDs may pin memory and open RDMA devices. It reads their unit and their processes.

use crate::host::memlock::{self, is_unlimited, systemd_setting};
use crate::sys::Root;
use crate::types::{Finding, Status};

const WHY: &str = "Each daemon pins over 1 GiB, and needs to see /dev/infiniband.";
const OSD_UNIT: &str = "system/ceph-osd@.service";
const NO_LIMIT: &str = "LimitMEMLOCK=infinity";

fn remedy(line: &str) -> String {
    format!(
        "Put {line} under [Service] in /etc/systemd/{OSD_UNIT}.d/rdma.conf, and restart the OSDs."
    )
}

pub fn check(root: &Root) -> Finding {
    let mut finding = Finding::new("ceph-memlock", WHY);
    for (name, limit) in memlock::of_running(root, &["ceph-osd"]) {
        if is_unlimited(&limit) {
            finding.see(Status::Pass, format!("{name} runs without a limit"));
        } else {
            let evidence = format!("{name} runs with a limit of {limit} bytes");
            finding.fault(Status::Fail, evidence, remedy(NO_LIMIT));
        }
    }

    let has_unit = systemd_setting(root, OSD_UNIT, "ExecStart").is_some();
    let own_limit = systemd_setting(root, OSD_UNIT, "LimitMEMLOCK");
    match own_limit.or_else(|| memlock::of_services(root)) {
        Some(limit) if is_unlimited(&limit.value) => {
            finding.see(Status::Pass, format!("memlock is {limit}"));
        }
        Some(limit) if has_unit => {
            finding.fault(
                Status::Fail,
                format!("memlock is {limit}"),
                remedy(NO_LIMIT),
            );
        }
        None if has_unit => {
            let evidence = "the OSDs' unit sets no LimitMEMLOCK";
            finding.fault(Status::Fail, evidence, remedy(NO_LIMIT));
        }
        _ => {}
    }

    if let Some(private) = systemd_setting(root, OSD_UNIT, "PrivateDevices")
        && ["yes", "true", "on", "1"].contains(&private.value.as_str())
    {
        let evidence = format!("PrivateDevices is {private}");
        finding.fault(Status::Fail, evidence, remedy("PrivateDevices=no"));
    }
    finding.or_else(
        Status::NotApplicable,
        format!("no OSD runs or is installed here; its unit will need {NO_LIMIT}"),
    )
}
