//! Gives libFuzzer's bytes to the parser that `FUZZ_TARGET` names. `run` builds and starts it.
#![no_main]

use std::sync::LazyLock;

static TARGET: LazyLock<String> =
    LazyLock::new(|| std::env::var("FUZZ_TARGET").unwrap_or_default());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    rdma_agent::fuzz::parse(&TARGET, bytes, "empty-host".as_ref());
});
