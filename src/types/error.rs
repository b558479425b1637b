//! The one error type. It carries an exit code, the cause, and a hint at the next step.

use serde::Serialize;
use std::{fmt, io};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The program's exit code. These numbers are part of the public contract.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Exit {
    /// The work is done, or there was nothing to do.
    Done = 0,
    /// A check failed, or the work was refused with nothing changed.
    Failed = 1,
    /// The command line or the configuration is wrong.
    Usage = 2,
    /// What was asked could not be found out.
    Unknown = 3,
    /// The change failed, and the host is as it was before.
    RolledBack = 4,
    /// The change failed, and could not be taken back.
    NeedsPerson = 5,
    /// A signature or a checksum was refused.
    Untrusted = 6,
    /// The same command may work later.
    Temporary = 75,
}

/// What failed and why, and what to do next.
#[derive(Debug, Clone, Serialize)]
pub struct Error {
    #[serde(rename = "kind")]
    pub exit: Exit,
    /// One line of ours.
    pub message: String,
    /// The lines of the program that failed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub output: Vec<String>,
    /// How a failed change has left the host.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<String>,
    pub hint: Option<String>,
    /// How many seconds a server wants before it is asked again.
    #[serde(skip)]
    pub retry_after: u32,
}

impl Error {
    pub fn new(exit: Exit, message: impl Into<String>) -> Self {
        Self {
            exit,
            message: message.into(),
            output: Vec::new(),
            state: None,
            hint: None,
            retry_after: 0,
        }
    }

    pub fn failed(message: impl Into<String>) -> Self {
        Self::new(Exit::Failed, message)
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(Exit::Usage, message)
    }

    pub fn untrusted(message: impl Into<String>) -> Self {
        Self::new(Exit::Untrusted, message)
    }

    pub fn temporary(message: impl Into<String>) -> Self {
        Self::new(Exit::Temporary, message)
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self {
            hint: Some(hint.into()),
            ..self
        }
    }

    /// Adds the lines that are not there yet, since a second try often fails in the same words.
    pub fn with_output(mut self, lines: &[String]) -> Self {
        let known = self.output.clone();
        self.output
            .extend(lines.iter().filter(|line| !known.contains(line)).cloned());
        self
    }

    pub fn with_exit(self, exit: Exit) -> Self {
        Self { exit, ..self }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        if self.output.is_empty() {
            return Ok(());
        }
        write!(f, ": {}", self.output.join("; "))
    }
}

impl std::error::Error for Error {}

/// An error, then its cause, then the cause of that.
fn chain<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> impl Iterator<Item = &'a (dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error), |error| error.source())
}

/// An error and its causes on one line, each said once.
pub fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    let mut line = String::new();
    for cause in chain(error) {
        let cause = cause.to_string();
        if line.is_empty() {
            line = cause;
        } else if !line.contains(&cause) {
            line = format!("{line}: {cause}");
        }
    }
    line
}

fn hint_for(error: &io::Error) -> Option<&'static str> {
    match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
            Some("free some space, then run the same command again")
        }
        io::ErrorKind::PermissionDenied => Some("run it with sudo, or as a user who has access"),
        io::ErrorKind::NotFound => Some("check the path"),
        _ => None,
    }
}

pub trait Context<T> {
    /// Turns a failure into "cannot `action`: cause".
    fn cannot(self, action: impl fmt::Display) -> Result<T>;
}

impl<T, E: std::error::Error + 'static> Context<T> for Result<T, E> {
    fn cannot(self, action: impl fmt::Display) -> Result<T> {
        let cause = match self {
            Ok(value) => return Ok(value),
            Err(cause) => cause,
        };
        let message = format!("cannot {action}: {}", causes(&cause));
        // One of our own errors keeps its exit code and hint, even inside a library's error.
        if let Some(ours) = chain(&cause).find_map(|error| error.downcast_ref::<Error>()) {
            return Err(Error {
                message,
                output: Vec::new(),
                ..ours.clone()
            });
        }
        let io_error = chain(&cause).find_map(|error| error.downcast_ref::<io::Error>());
        match io_error.and_then(hint_for) {
            Some(hint) => Err(Error::failed(message).hint(hint)),
            None => Err(Error::failed(message)),
        }
    }
}
