//! Finds the files that make up a unit or a setting of systemd's.

use crate::sys::Root;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// Where systemd's files are. A later folder overrides an earlier one.
const SYSTEMD_DIRS: [&str; 4] = [
    "/lib/systemd",
    "/usr/lib/systemd",
    "/run/systemd",
    "/etc/systemd",
];

/// The file with a name such as `system/slurmd.service`, and then its drop-ins as they apply.
pub fn systemd_files(root: &Root, name: &str) -> Vec<PathBuf> {
    let main_file = SYSTEMD_DIRS
        .iter()
        .map(|dir| Path::new(dir).join(name))
        .rfind(|file| root.exists(file));
    // Drop-ins apply in the order of their names, and one hides its namesakes in earlier folders.
    let mut drop_ins = BTreeMap::new();
    for dir in SYSTEMD_DIRS {
        for file in root.drop_ins(format!("{dir}/{name}.d")) {
            drop_ins.insert(file.file_name().map(ToOwned::to_owned), file);
        }
    }
    let mut files = Vec::from_iter(main_file);
    files.extend(drop_ins.into_values());
    files
}
