/// How the layers below `cli` tell a person what is happening.
pub trait Progress: Sync {
    fn step(&self, message: &str);
    fn warn(&self, message: &str);
    /// Shown only with `-v`.
    fn detail(&self, message: &str);
    /// Moves the progress bar, which appears with the first call.
    fn advance(&self, label: &str, done: u64, total: Option<u64>);
    fn finish(&self);
}
