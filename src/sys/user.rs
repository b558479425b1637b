//! Tells who this process runs as.

pub fn is_root() -> bool {
    nix::unistd::geteuid().is_root()
}
