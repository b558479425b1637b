//! Makes a clone's state its own. It keeps the configuration and the trusted root, and none of its
//! builder's history, pauses or original NIC values.

use crate::host::machine;
use crate::sys::{Root, files};
use crate::types::{Result, paths};
use std::path::Path;

const OF_ONE_MACHINE: [&str; 6] = [
    paths::FLAPS,
    paths::RDMA_PEERS,
    paths::HISTORY,
    paths::ORIGINALS,
    paths::PAUSES,
    paths::CONGESTION_LOG,
];

/// Call this before writing any of those files. They are moved and not deleted, since a host may get
/// a new id and still be the same machine.
pub fn claim_state() -> Result<()> {
    let root = Root::live();
    if machine::state_is_of_another(&root) {
        for path in OF_ONE_MACHINE
            .into_iter()
            .flat_map(|path| [path.into(), files::rotated(path)])
        {
            if let Some(name) = path.file_name()
                && files::is_present(&path)
            {
                files::copy(
                    &path,
                    Path::new(paths::OTHER_MACHINE_DIR).join(name),
                    files::PRIVATE,
                )?;
                files::remove(&path)?;
            }
        }
    } else if files::is_present(paths::MACHINE) {
        return Ok(());
    }
    files::write(paths::MACHINE, files::PUBLIC, machine::id(&root) + "\n")
}
