//! The way in which lower layers report progress, since only `cli` may print.

/// How the layers below `cli` tell a person what is happening.
pub trait Progress: Sync {
    /// Names the work that is starting.
    fn step(&self, message: &str);
    fn warn(&self, message: &str);
    /// Shown only with `-v`.
    fn detail(&self, message: &str);
    /// Moves the progress bar, which appears with the first call.
    fn advance(&self, label: &str, done: u64, total: Option<u64>);
    /// Removes the progress bar.
    fn finish(&self);

    /// For a failure that must not stop the work.
    fn warn_of(&self, result: super::error::Result<()>) {
        if let Err(error) = result {
            self.warn(&error.message);
        }
    }
}
