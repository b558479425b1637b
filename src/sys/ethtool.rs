//! Asks a NIC's driver through the ethtool ioctl, as laid out in the kernel's `linux/ethtool.h`.
//!
//! It writes only global pause.

use nix::libc;
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socket};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::io;
use std::os::fd::AsRawFd;

const GET_DRIVER_INFO: u32 = 0x03;
const GET_PAUSE: u32 = 0x12;
const SET_PAUSE: u32 = 0x13;
const GET_NAMES: u32 = 0x1b;
const GET_STATISTICS: u32 = 0x1d;
const SET_OF_STATISTICS: u32 = 1;
/// Where the driver's information has the number of its statistics.
const STATISTICS_COUNT_AT: usize = 180;
/// The kernel writes as many statistics as there are by then, whatever room it is given, and their
/// number grows with the NIC's queues. No driver has this many. Untouched pages cost no memory.
const SPARE_STATISTICS: usize = 1 << 17;
const DRIVER_INFO_BYTES: usize = 196;
const NAME_BYTES: usize = 32;

/// Flow control for the whole link, which PFC replaces.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Pause {
    pub autonegotiate: bool,
    pub rx: bool,
    pub tx: bool,
}

impl Pause {
    pub const ON: Self = Self {
        autonegotiate: false,
        rx: true,
        tx: true,
    };
}

/// Sends a command's structure, which the kernel overwrites with its answer. `structure` must be
/// as long as the kernel's for that command.
#[expect(unsafe_code, reason = "no maintained crate wraps this ioctl")]
fn exchange(netdev: &str, structure: &mut [u8]) -> io::Result<()> {
    let flags = SockFlag::SOCK_CLOEXEC;
    let socket = socket(AddressFamily::Inet, SockType::Datagram, flags, None)?;
    let mut request = libc::ifreq {
        ifr_name: [0; libc::IFNAMSIZ],
        ifr_ifru: libc::__c_anonymous_ifr_ifru {
            ifru_data: structure.as_mut_ptr().cast(),
        },
    };
    // The last byte stays zero, and ends the name.
    let name = request.ifr_name.iter_mut().take(libc::IFNAMSIZ - 1);
    for (slot, byte) in name.zip(netdev.bytes()) {
        *slot = byte as libc::c_char;
    }
    // SAFETY: `request` and `structure` outlive the call, and each caller in this file sizes
    // `structure` for its command.
    if unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCETHTOOL as _, &mut request) } < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(())
}

/// A structure of `length` bytes that starts with these words.
fn structure(words: &[u32], length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    for (place, word) in bytes.as_chunks_mut().0.iter_mut().zip(words) {
        *place = word.to_ne_bytes();
    }
    bytes
}

fn word_at(bytes: &[u8], offset: usize) -> usize {
    let word = bytes[offset..].first_chunk().copied().unwrap_or_default();
    u32::from_ne_bytes(word) as usize
}

fn name_in(bytes: &[u8]) -> String {
    let name = bytes.split(|byte| *byte == 0).next().unwrap_or_default();
    String::from_utf8_lossy(name).into()
}

/// The driver's name, as `ethtool -i` shows it.
pub fn driver(netdev: &str) -> io::Result<String> {
    let mut info = structure(&[GET_DRIVER_INFO], DRIVER_INFO_BYTES);
    exchange(netdev, &mut info)?;
    Ok(name_in(&info[4..4 + NAME_BYTES]))
}

/// What `ethtool -S` shows.
pub fn statistics(netdev: &str) -> io::Result<HashMap<String, u64>> {
    let mut info = structure(&[GET_DRIVER_INFO], DRIVER_INFO_BYTES);
    exchange(netdev, &mut info)?;
    let room = word_at(&info, STATISTICS_COUNT_AT) + SPARE_STATISTICS;
    let mut names = structure(&[GET_NAMES, SET_OF_STATISTICS], 12 + room * NAME_BYTES);
    exchange(netdev, &mut names)?;
    let mut values = structure(&[GET_STATISTICS], 8 + room * 8);
    exchange(netdev, &mut values)?;
    let count = word_at(&names, 8);
    if count != word_at(&values, 4) {
        return Err(io::Error::other(
            "the statistics changed while they were read",
        ));
    }
    let names = names[12..].chunks(NAME_BYTES).map(name_in);
    let values = values[8..]
        .as_chunks()
        .0
        .iter()
        .map(|bytes| u64::from_ne_bytes(*bytes));
    Ok(names.zip(values).take(count).collect())
}

pub fn pause(netdev: &str) -> io::Result<Pause> {
    let mut answer = structure(&[GET_PAUSE], 16);
    exchange(netdev, &mut answer)?;
    let is_set = |word: usize| word_at(&answer, 4 * word) != 0;
    Ok(Pause {
        autonegotiate: is_set(1),
        rx: is_set(2),
        tx: is_set(3),
    })
}

pub fn set_pause(netdev: &str, pause: Pause) -> io::Result<()> {
    let [autonegotiate, rx, tx] = [pause.autonegotiate, pause.rx, pause.tx].map(u32::from);
    exchange(
        netdev,
        &mut structure(&[SET_PAUSE, autonegotiate, rx, tx], 16),
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_interface_that_is_not_there_is_an_error() {
        let error = super::driver("no-such-interface-at-all").unwrap_err();
        assert_eq!(error.raw_os_error(), Some(nix::libc::ENODEV));
    }
}
