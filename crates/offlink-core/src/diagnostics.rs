//! Warnings, and the errors that a caller must tell from all others. `docs/messages.md` lists them.

use serde::{Deserialize, Serialize};

/// A message that does not fail the link. It is cached with the result that it is about.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, thiserror::Error)]
pub enum Diagnostic {
    #[error("{file} has no code for {targets}, where these cannot run: {kernels}")]
    MissingTarget { file: String, targets: String, kernels: String },
    #[error("{symbol} of {file} is not in the device code for {targets}")]
    MissingDeviceSymbol { symbol: String, file: String, targets: String },
    #[error(
        "{first_file} and {second_file} {} different kernels under one name, {kernel}, and only one of them \
         could run; rename the kernel, or the static function that it is in",
        if *.is_certain { "have" } else { "may have" }
    )]
    KernelNameCollision { kernel: String, first_file: String, second_file: String, is_certain: bool },
    #[error(
        "{file}: the compiler has not listed the `indirect` function {function} for the device, so a kernel \
         cannot call it through a host pointer; add a target region or a `declare target` variable to that file"
    )]
    UnlistedIndirectFunction { file: String, function: String },
    #[error("there is no image for {target}: {reason}")]
    OmittedImage { target: String, reason: String },
    #[error("Slurm is not used: {cause}")]
    SlurmUnavailable { cause: String },
    #[error("Slurm's tasks failed: {cause}")]
    SlurmFailed { cause: String },
    /// The warnings and remarks that a tool printed.
    #[error("{0}")]
    ToolOutput(String),
}

impl Diagnostic {
    pub fn print(&self) {
        match self {
            Self::ToolOutput(text) => offlink_jobs::print_to_stderr(text),
            _ => offlink_jobs::warn!("offlink: warning: {self}"),
        }
    }
}

/// A link that falls back to the stock toolchain, and the reason.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UnsupportedLink(pub String);

/// As `anyhow!`, for an [`UnsupportedLink`].
#[macro_export]
macro_rules! unsupported {
    ($($argument:tt)*) => { anyhow::Error::new($crate::UnsupportedLink(format!($($argument)*))) };
}

/// An error in a source file. The compiler has printed it, and offlink adds nothing.
#[derive(Debug, thiserror::Error)]
#[error("the compile failed")]
pub struct CompileFailed;

/// A tool that has failed, and has printed its own error.
#[derive(Debug, thiserror::Error)]
#[error("{tool} failed ({status})")]
pub struct ToolFailed {
    pub tool: String,
    pub status: std::process::ExitStatus,
}
