//! The right answers for the logs in `tests/data/logs`, which are model-labelled, and for odd input.

use super::examples::{explain, kinds, suspects};
use crate::diagnose::explain::Explanation;

fn text_of(name: &str) -> String {
    std::fs::read_to_string(format!(
        "{}/tests/data/logs/{name}.log",
        env!("CARGO_MANIFEST_DIR")
    ))
    .unwrap()
}

fn explain_file(name: &str) -> Explanation {
    explain(&[(name, text_of(name))])
}

#[test]
fn each_log_has_its_errors_and_its_suspect() {
    for (name, expected_kinds, suspect) in [
        ("cr-only", "link-down status-12", "gpu-03"),
        ("lnet-timed-out", "lnet-timeout lustre-disconnected", ""),
        ("mlx5-command-timeout", "command-timeout", "gpu-05"),
        ("mlx5-probe-failed", "probe-failed", ""),
        ("nccl-cannot-open-device", "device-unopened", "gpu02"),
        (
            "nccl-no-ip-interface",
            "verbs-missing no-ip-interface",
            "box01",
        ),
        ("nccl-shm-full", "shared-memory", "train-0"),
        ("slurm-oom-kill", "out-of-memory", ""),
        ("mlx5-tx-timeout", "tx-timeout", ""),
        ("mooncake-register", "memory-registration", ""),
        ("mooncake-retry", "status-12", ""),
        ("nccl-fatal-qp", "queue-pair-error job-aborted", ""),
        ("nccl-healthy", "", ""),
        ("nccl-socket-fallback", "verbs-missing socket-fallback", ""),
        ("nixl-no-cuda", "ucx-no-cuda nixl-backend", ""),
        ("torch-watchdog", "collective-timeout", ""),
        ("ucx-create-ah", "connection-setup endpoint-lost", ""),
        ("ucx-retry-count", "status-12 link-local-gid", ""),
        ("jobs/cannot-tell", "status-12 process-failed", ""),
        (
            "jobs/link-down",
            "link-down status-12 job-aborted process-failed",
            "gpu-06",
        ),
        (
            "jobs/own-adapter",
            "status-12 status-5 job-aborted",
            "gpu-04",
        ),
    ] {
        let explained = explain_file(name);
        assert_eq!(kinds(&explained).join(" "), expected_kinds, "{name}");
        assert_eq!(suspects(&explained).join(" "), suspect, "{name}");
        let is_undecided = suspect.is_empty() && !expected_kinds.is_empty();
        assert_eq!(explained.undecided.is_some(), is_undecided, "{name}");
    }
}

#[test]
fn the_details_are_read() {
    for (name, peer) in [
        ("lnet-timed-out", "10.40.0.21@o2ib"),
        ("mooncake-retry", "10.20.0.7"),
        ("ucx-create-ah", "10.31.0.1"),
    ] {
        assert_eq!(explain_file(name).peers[0].peer, peer);
    }
    for (name, nic) in [
        ("jobs/own-adapter", "mlx5_1"),
        ("mlx5-command-timeout", "0000:41:00.0"),
    ] {
        assert_eq!(explain_file(name).suspects[0].nic.as_deref(), Some(nic));
    }
    let has_nccl_advice = |name| {
        explain_file(name).events[0]
            .advice
            .contains("NCCL_IB_TIMEOUT")
    };
    assert!(has_nccl_advice("jobs/own-adapter") && !has_nccl_advice("mooncake-retry"));
    let undecided = explain_file("jobs/cannot-tell").undecided.unwrap();
    assert!(undecided.contains("switches") && !undecided.contains("NCCL_DEBUG"));
}

#[test]
fn the_killed_process_is_found_in_any_order_of_files() {
    let name = |node| format!("jobs/process-dies/node-{node}");
    let mut files: Vec<_> = (0..8)
        .map(|node| (name(node), text_of(&name(node))))
        .collect();
    for seed in 0..20 {
        fastrand::Rng::with_seed(seed).shuffle(&mut files);
        let joined: String = files.iter().map(|(_, text)| &text[..]).collect();
        for explained in [explain(&files), explain(&[("all", joined)])] {
            assert_eq!(suspects(&explained), ["gpu-03"]);
            assert_eq!(explained.suspects[0].cause, "process-killed");
            assert!(explained.suspects[0].evidence[0].text.contains("-9"));
        }
    }
    // Without NCCL's INFO lines, nothing says that the lost address is this host's.
    for (_, text) in &mut files {
        *text = text.replace("Bootstrap", "").replace("OOB", "");
    }
    assert_eq!(suspects(&explain(&files)), ["gpu-03", "10.20.0.3"]);
    // One survivor's log alone must not make the survivor guilty.
    for node in [0, 1, 3, 4, 5, 6, 7] {
        assert!(explain_file(&name(node)).suspects.is_empty(), "{node}");
    }
}

#[test]
fn a_job_is_judged_without_the_line_that_gives_its_cause_away() {
    let without = |words| {
        let text = text_of("jobs/link-down");
        let lines: Vec<_> = text.lines().filter(|line| !line.contains(words)).collect();
        explain(&[("log", lines.join("\n"))])
    };
    assert_eq!(suspects(&without("port error")), ["gpu-06"]);
    assert_eq!(suspects(&without("NCCL INFO")), ["gpu-06"]);
}

#[test]
fn lost_line_ends_and_colours_change_no_verdict() {
    for (name, expected) in [
        ("cr-only", "gpu-03"),
        ("jobs/link-down", "gpu-06"),
        ("jobs/own-adapter", "gpu-04"),
        ("jobs/cannot-tell", ""),
    ] {
        let text = text_of(name);
        for changed in [
            text.replace('\n', "\r"),
            text.replace(['\n', '\r'], " "),
            format!(
                "{} {}",
                "x".repeat(300_000),
                text.replace(['\n', '\r'], " ")
            ),
            text.replace("gpu-0", "\x1b[1;32mgpu-0")
                .replace(" NCCL", "\x1b[0m NCCL"),
        ] {
            let explained = explain(&[("log", changed)]);
            assert_eq!(suspects(&explained).join(" "), expected, "{name}");
        }
    }
}

#[test]
fn ucx_names_its_peer_on_the_next_line() {
    let mut log = String::new();
    for host in ["a1", "a2", "a3"] {
        log += &format!(
            "[{host}:7:0:7] ib_mlx5_log.c:179  Transport retry count exceeded on mlx5_0:1/RoCE\n\
             [{host}:7:0:7] ib_mlx5_log.c:179  RC QP 0x1 wqe[0]: SEND [dgid=::ffff:10.0.0.9]\n"
        );
    }
    assert_eq!(suspects(&explain(&[("log", log)])), ["10.0.0.9"]);
}

#[test]
fn a_kernel_log_belongs_to_the_host_in_its_name() {
    let fault = "[ 9.1] mlx5_core 0000:41:00.0: poll_health:702:(pid 0): Fatal error 1 detected";
    let healthy = text_of("nccl-healthy");
    for name in ["gpu-01/dmesg", "logs/dmesg-gpu-01.txt"] {
        let explained = explain(&[(name, fault), ("job", &healthy)]);
        assert_eq!(suspects(&explained), ["gpu-01"]);
    }
    let explained = explain(&[("dmesg", fault), ("job", &healthy)]);
    assert!(explained.undecided.unwrap().contains("writer of dmesg"));
}

#[test]
fn an_old_fault_does_not_outrank_the_pattern() {
    let job = text_of("jobs/own-adapter");
    let old = "gpu-02: [ 9.1] mlx5_core 0000:41:00.0 eth2: Link down";
    let explained = explain(&[("dmesg", old), ("job", &job)]);
    assert_eq!(suspects(&explained), ["gpu-04", "gpu-02"]);

    let old = "Jan 10 08:00:00 gpu-02 kernel: mlx5_core 0000:41:00.0 eth2: Link down";
    let explained = explain(&[("syslog", old), ("job", &text_of("jobs/cannot-tell"))]);
    assert!(explained.suspects.is_empty());
}

#[test]
fn a_process_that_the_scheduler_killed_is_no_suspect() {
    let killed = "srun: error: n3: task 2: Killed\n";
    assert_eq!(suspects(&explain(&[("log", killed)])), ["n3"]);
    let log = format!("slurmstepd: error: *** JOB 7 CANCELLED DUE TO TIME LIMIT ***\n{killed}");
    assert!(explain(&[("log", log)]).suspects.is_empty());
}

#[test]
fn a_process_that_ended_on_another_error_is_no_suspect() {
    for log in [
        "[rank3]: Watchdog caught collective operation timeout\nsrun: error: n2: task 0: Aborted",
        "remote process exited or there was a network error\n host      : n2\n exitcode  : 1",
    ] {
        let explained = explain(&[("log", log)]);
        assert_eq!(kinds(&explained)[1], "process-failed");
        assert!(explained.suspects.is_empty(), "{log}");
    }
}

#[test]
fn hosts_that_share_a_name_go_by_their_addresses() {
    let log = text_of("jobs/own-adapter");
    let log = (1..=8).fold(log, |log, n| log.replace(&format!("gpu-0{n}"), "ubuntu"));
    assert_eq!(suspects(&explain(&[("log", log)])), ["10.20.0.4"]);
}

#[test]
fn two_dead_hosts_are_both_named() {
    let mut log = String::new();
    for host in 1..=12 {
        let nccl = format!("n{host}:7:9 [0] NCCL");
        log += &format!("{nccl} INFO Bootstrap : Using eth0:10.0.0.{host}<0>\n");
        for dead in [3, 9].into_iter().filter(|_| host != 3 && host != 9) {
            log += &format!("{nccl} WARN Got completion from peer 10.0.0.{dead}<1> status=12\n");
        }
    }
    assert_eq!(suspects(&explain(&[("log", log)])), ["n9", "n3"]);
}

#[test]
fn each_spelling_is_understood() {
    for (line, kind) in [
        (
            "NCCL WARN NET/IB : Got completion from peer 10.0.0.1<4242> \
                 with error 12, opcode 0, len 0, vendor err 129",
            "status-12",
        ),
        (
            "NCCL WARN NET/IB: Got completion from peer 10.0.0.1<4242> \
                 with status=12 opcode=0 len=0 vendor err 129 (Recv)",
            "status-12",
        ),
        (
            "NET/IB: Got CQE with status=IBV_WC_RETRY_EXC_ERR(12) \
                 opcode=IBV_WC_SEND(0) vendor_err=129",
            "status-12",
        ),
        (" Failed status 12: wr_id 0 syndrom 0x81", "status-12"),
        (
            "Failed status transport retry counter exceeded (12) for wr_id 2",
            "status-12",
        ),
        ("NET/IB : Got completion with error 4, opcode 1", "status-4"),
        (
            "NCCL WARN Call to ibv_reg_mr failed with error Cannot allocate memory",
            "memory-limit",
        ),
        (
            "NCCL WARN Call to ibv_reg_mr_iova2 failed with error Bad address",
            "memory-registration",
        ),
        ("Couldn't allocate\u{a0}MR", "memory-limit"),
        (
            "Call to ibv_modify_qp failed with 110 Connection timed out",
            "connection-setup",
        ),
        (
            "modprobe: ERROR: could not insert 'mango_aux_rdma': Invalid argument",
            "module-mismatch",
        ),
        (
            "[ 9.1] mb_ib: disagrees about version of symbol ib_register_device",
            "module-mismatch",
        ),
    ] {
        assert_eq!(explain(&[("log", line)]).events[0].kind, kind, "{line}");
    }
    assert!(
        explain(&[(
            "log",
            "job status=12\nexit status 12\nNCCL INFO ibv_reg_mr ok\n"
        )])
        .events
        .is_empty()
    );
}

proptest::proptest! {
    #[test]
    fn any_log_is_read(
        log in "(got completion|status=|from peer |remotegid|bootstrap: using |srun: error: \
                |: killed|mlx5_core | port error async|n1:2:3 \\[0\\] |01-12 10:|\x1b\\[\
                |[(0-9é<: \r\n\0\\[\\].,%]){0,60}"
    ) {
        let explained = explain(&[("log", log)]);
        let events: u64 = explained.events.iter().map(|event| event.count).sum();
        proptest::prop_assert!(events <= explained.lines);
    }
}
