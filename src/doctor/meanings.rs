//! The errors that `doctor --explain` knows: how each is recognised, what it means, and the advice.

use serde::Serialize;

pub const FLUSHED: u32 = 5;
pub const RETRIES_EXCEEDED: u32 = 12;
pub const RECEIVER_NOT_READY: u32 = 13;

#[derive(Clone, Copy, Serialize)]
pub struct Meaning {
    pub meaning: &'static str,
    pub advice: &'static str,
    /// The ids of the findings that could be the cause.
    pub related: &'static [&'static str],
}

/// The findings about the way from this host to a peer.
const PATH: &[&str] = &["settings", "gid-index", "port-state", "counters"];
const NO_ANSWER: &str = "Check the GID, route, MTU and QoS at both ends, \
                         and whether the peer died or its link flapped. \
                         A larger NCCL_IB_TIMEOUT rides out congestion.";
const JOB_BUG: &str = "Look for an earlier error on the peer; \
                       otherwise it is a fault in the program or a mix of library versions.";

/// The meaning of a status in `enum ibv_wc_status`.
pub fn of_status(status: u32) -> Meaning {
    match status {
        1 => Meaning {
            meaning: "a message was longer than its buffer",
            advice: JOB_BUG,
            related: &[],
        },
        2 => Meaning {
            meaning: "a request did not suit its queue pair",
            advice: JOB_BUG,
            related: &["driver", "firmware"],
        },
        4 => Meaning {
            meaning: "the NIC could not reach local memory",
            advice: "With GPU memory, suspect ACS, the IOMMU or peer memory.",
            related: &["acs", "peer-memory"],
        },
        FLUSHED => Meaning {
            meaning: "requests were flushed after another error",
            advice: "This is an effect. Look for the first error, on any host.",
            related: &[],
        },
        9 => Meaning {
            meaning: "the peer refused the request as invalid",
            advice: "Compare the MTU and the library versions at both ends.",
            related: &["settings"],
        },
        10 => Meaning {
            meaning: "the peer refused access to its memory",
            advice: "The peer may have freed it on its way out; otherwise suspect ACS there.",
            related: &["acs", "peer-memory"],
        },
        11 => Meaning {
            meaning: "the peer could not carry out the request",
            advice: "Run `rdma-agent doctor` on the peer, and look at ACS and peer memory.",
            related: &["acs", "peer-memory"],
        },
        RETRIES_EXCEEDED => Meaning {
            meaning: "the peer did not answer",
            advice: NO_ANSWER,
            related: PATH,
        },
        RECEIVER_NOT_READY => Meaning {
            meaning: "the peer had no receive buffer ready",
            advice: "The peer's process is stuck or too slow; the network is working.",
            related: &["counters"],
        },
        _ => Meaning {
            meaning: "a work request failed",
            advice: "`enum ibv_wc_status` in rdma-core's verbs.h names the status.",
            related: &["driver", "firmware"],
        },
    }
}

/// An error that has no status. A line shows it if it holds a subject and a symptom.
pub struct Sign {
    pub kind: &'static str,
    subjects: &'static [&'static str],
    symptoms: &'static [&'static str],
    pub meaning: Meaning,
}

/// The first sign that a line in lower case shows.
pub fn sign_in(line: &str) -> Option<&'static Sign> {
    let holds_any = |phrases: &[&str]| phrases.iter().any(|phrase| line.contains(phrase));
    SIGNS
        .iter()
        .find(|sign| holds_any(sign.subjects) && holds_any(sign.symptoms))
}

const SIGNS: [Sign; 10] = [
    Sign {
        kind: "memory-registration",
        subjects: &["reg_mr", "reg_dmabuf_mr", "allocate mr", "register mr"],
        symptoms: &["bad address", "invalid argument"],
        meaning: Meaning {
            meaning: "memory could not be registered",
            advice: "For GPU memory, the NIC needs nvidia_peermem or dma-buf.",
            related: &["peer-memory", "acs"],
        },
    },
    Sign {
        kind: "memory-limit",
        subjects: &[
            "reg_mr",
            "allocate mr",
            "register mr",
            "create_cq",
            "create_qp",
            "rlimit_memlock",
        ],
        symptoms: &["fail", "couldn't", "cannot", "rlimit_memlock is"],
        meaning: Meaning {
            meaning: "memory could not be pinned",
            advice: "Lift the memlock limit of whatever starts the job.",
            related: &["memlock", "peer-memory"],
        },
    },
    Sign {
        kind: "connection-setup",
        subjects: &["modify_qp", "modify qp"],
        symptoms: &["fail"],
        meaning: Meaning {
            meaning: "the peer's address could not be resolved",
            advice: "Check the GID index, the route and ARP at both ends.",
            related: PATH,
        },
    },
    Sign {
        kind: "module-mismatch",
        subjects: &[
            "disagrees about version of symbol",
            "unknown symbol ib_",
            "unknown symbol rdma_",
            "could not insert",
        ],
        symptoms: &["symbol", "invalid argument"],
        meaning: Meaning {
            meaning: "a module was built against another RDMA stack",
            advice: "Rebuild it against the installed stack.",
            related: &["ofed-conflict", "driver"],
        },
    },
    Sign {
        kind: "no-device",
        subjects: &[
            "net/ib : no device found",
            "no ib devices found",
            "ib device",
        ],
        symptoms: &["no device found", "devices found", "not found"],
        meaning: Meaning {
            meaning: "the program found no RDMA device by that name",
            advice: "Compare its device list with `rdma-agent detect`.",
            related: &["driver", "udev-naming", "port-state"],
        },
    },
    Sign {
        kind: "link-down",
        subjects: &["mlx5", "got async"],
        symptoms: &["link down", "port error", "cable unplugged"],
        meaning: Meaning {
            meaning: "a link went down",
            advice: "Check the cable; a change of PFC also takes a link down.",
            related: &["port-state", "counters"],
        },
    },
    Sign {
        kind: "power",
        subjects: &["insufficient power"],
        symptoms: &["pcie slot"],
        meaning: Meaning {
            meaning: "the adapter's slot gives too little power",
            advice: "Check the slot and the adapter's power cable.",
            related: &["pcie-link"],
        },
    },
    Sign {
        kind: "temperature",
        subjects: &["port module event"],
        symptoms: &["high temperature"],
        meaning: Meaning {
            meaning: "a transceiver is too hot",
            advice: "Check the cooling, and replace the transceiver.",
            related: &["port-state"],
        },
    },
    Sign {
        kind: "firmware",
        subjects: &["access_reg", "health compromised"],
        symptoms: &["failed", "health compromised"],
        meaning: Meaning {
            meaning: "the adapter's firmware does not answer",
            advice: "Power-cycle the host, and update the firmware.",
            related: &["firmware", "driver"],
        },
    },
    Sign {
        kind: "topology-file",
        subjects: &["xml parse", "xml topology", "xml import"],
        symptoms: &["error", "wrong", "expected", "unexpected", "mismatch"],
        meaning: Meaning {
            meaning: "NCCL could not read a topology file",
            advice: "Replace it with the output of `rdma-agent topo --format xml`.",
            related: &["topology-file"],
        },
    },
];
