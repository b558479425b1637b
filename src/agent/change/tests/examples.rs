//! Configurations and records for these tests.

use crate::agent::change::generations::{Generation, Generations};
use crate::agent::config::Config;
use jiff::Timestamp;

pub fn config(mtu: u32) -> Config {
    Config::parse(&format!("link.mtu = {mtu}"), None).unwrap()
}

pub fn generation(all: &Generations, mtu: u32) -> Generation {
    all.next_generation(&config(mtu), Timestamp::UNIX_EPOCH)
}

pub fn with_generations(count: u32) -> Generations {
    let mut all = Generations::default();
    for number in 0..count {
        all.commit(generation(&all, 1500 + number));
    }
    all
}
