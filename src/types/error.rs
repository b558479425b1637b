//! Errors, and the exit codes they map to.

use serde::Serialize;
use std::{fmt, io};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Exit {
    Done = 0,
    /// A check failed, or the work was refused with nothing changed.
    Failed = 1,
    Usage = 2,
    Unknown = 3,
    RolledBack = 4,
    NeedsPerson = 5,
    Untrusted = 6,
    Temporary = 75,
}

/// What failed and why, and what to do next.
#[derive(Debug, Clone, Serialize)]
pub struct Error {
    #[serde(rename = "kind")]
    pub exit: Exit,
    pub message: String,
    pub hint: Option<String>,
}

impl Error {
    pub fn new(exit: Exit, message: impl Into<String>) -> Self {
        Self {
            exit,
            message: message.into(),
            hint: None,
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

    pub fn with_exit(self, exit: Exit) -> Self {
        Self { exit, ..self }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

fn chain<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> impl Iterator<Item = &'a (dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error), |error| error.source())
}

/// An error and its causes on one line, each said once.
pub fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    chain(error)
        .map(ToString::to_string)
        .fold(String::new(), |line, cause| match line {
            line if line.is_empty() => cause,
            line if line.contains(&cause) => line,
            line => format!("{line}: {cause}"),
        })
}

pub trait Context<T> {
    /// Turns a failure into "cannot `action`: cause".
    fn cannot(self, action: impl fmt::Display) -> Result<T>;
}

impl<T, E: std::error::Error + 'static> Context<T> for Result<T, E> {
    fn cannot(self, action: impl fmt::Display) -> Result<T> {
        self.map_err(|cause| {
            let message = format!("cannot {action}: {}", causes(&cause));
            if let Some(ours) = chain(&cause).find_map(|error| error.downcast_ref::<Error>()) {
                return Error {
                    message,
                    ..ours.clone()
                };
            }
            let kind = chain(&cause)
                .find_map(|error| error.downcast_ref::<io::Error>())
                .map(io::Error::kind);
            let error = Error::failed(message);
            match kind {
                Some(io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded) => {
                    error.hint("free some space, then run the same command again")
                }
                Some(io::ErrorKind::PermissionDenied) => {
                    error.hint("run it with sudo, or as a user who has access")
                }
                Some(io::ErrorKind::NotFound) => error.hint("check the path"),
                _ => error,
            }
        })
    }
}
