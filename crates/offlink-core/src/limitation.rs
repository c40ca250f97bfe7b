//! Why a command gained little or nothing, and what its user can do about that.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Accelerated,
    /// There was nothing for offlink to make faster.
    PassedThrough,
    /// There was, and the stock toolchain did it.
    FellBack,
}

/// Few variants name a file, so that `offlink stats` can count equal ones.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Limitation {
    #[error("the compile has the option `{0}`")]
    CompileOption(String),
    #[error("the command is not a compile of one file to an object")]
    CompileShape,
    #[error("the compiler is older than clang 19")]
    OldCompiler,
    #[error("the device code is not optimized")]
    Unoptimized,
    #[error("PTX with debug information cannot be joined")]
    DebugPtx,
    #[error("the optimizer or the code generator has a diagnostic")]
    BackendDiagnostic,
    #[error("the kernels could not be compiled apart: {0}")]
    SplitFailed(String),
    #[error("nvcc compiles each file whole")]
    NvccCompile,
    #[error("the compile has no CUDA or HIP code for clang")]
    NothingToCompile,
    #[error("a compiler cache has the compile first")]
    CompilerCache,
    #[error("another launcher runs the compile")]
    OtherLauncher,
    #[error("the link has no relocatable device code")]
    NothingToLink,
    #[error("no bitcode")]
    NoBitcode,
    #[error("the device link is whole-program")]
    WholeProgram,
    #[error("{0}")]
    UnsupportedLink(String),
}

impl Limitation {
    pub fn get_remedy(&self) -> &'static str {
        match self {
            Self::CompileOption(_) => "leave it out of builds whose time matters",
            Self::CompileShape => "compile each file with its own `-c` and `-o FILE`",
            Self::OldCompiler => "use clang 19 or later",
            Self::Unoptimized => "none is needed, because the front end takes nearly all of the time",
            Self::DebugPtx => "add `-Xarch_device -g0`",
            Self::BackendDiagnostic => "correct it or turn it off, as with `-Wno-pass-failed`",
            Self::SplitFailed(_) => "report it with the preprocessed source",
            Self::NvccCompile => {
                "compile with `-dc -dlto` and link with `-dlto`, which moves the work to the link"
            }
            Self::OtherLauncher => {
                "use ccache or sccache with no prefix command, which offlink can run behind"
            }
            Self::NothingToCompile => "none is needed, because other device code is compiled by the link",
            Self::CompilerCache => "none is needed, because each of its misses comes back to offlink",
            Self::NothingToLink => "if the compiles finish the device code, put offlink before them too",
            Self::NoBitcode => "add `-foffload-lto`, or `-dlto` under nvcc",
            Self::WholeProgram => "`offlink explain` on the output says what caused it",
            Self::UnsupportedLink(_) => "see the fallbacks in docs/messages.md",
        }
    }

    pub fn get_outcome(&self) -> Outcome {
        match self {
            Self::WholeProgram => Outcome::Accelerated,
            Self::BackendDiagnostic | Self::SplitFailed(_) | Self::UnsupportedLink(_) | Self::OldCompiler => {
                Outcome::FellBack
            }
            Self::CompileOption(_) | Self::CompileShape | Self::DebugPtx | Self::OtherLauncher => {
                Outcome::FellBack
            }
            Self::Unoptimized | Self::NvccCompile | Self::NoBitcode => Outcome::PassedThrough,
            Self::NothingToCompile | Self::CompilerCache | Self::NothingToLink => Outcome::PassedThrough,
        }
    }

    /// Returns the cause with its remedy.
    pub fn format_advice(&self) -> String {
        format!("{self}: {}", self.get_remedy())
    }
}
