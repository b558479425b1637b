//! Picks dpkg or rpm for a package format. This module touches nothing.

use super::{dpkg::Dpkg, manager::PackageManager, rpm_database::Rpm};
use crate::host::distro::Format;

pub fn manager_for(format: Format) -> &'static dyn PackageManager {
    match format {
        Format::Deb => &Dpkg,
        Format::Rpm => &Rpm,
    }
}
