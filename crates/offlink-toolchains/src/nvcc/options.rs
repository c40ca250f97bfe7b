//! The `nvlink` commands that nvcc would run, one for each architecture.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

pub const TOOLCHAIN_NAME: &str = "nvcc";

/// Names of the options whose value may be the next argument.
const OPTIONS_WITH_A_VALUE: &str = "o L l arch host-ccbin Xptxas Xnvvm maxrregcount split-compile split-compile-extended \
    kernels-used variables-used options-file optf time";

#[derive(Serialize, Deserialize)]
pub struct NvccOptions {
    pub nvlink: PathBuf,
    pub ptxas: PathBuf,
    pub links: Vec<NvlinkArguments>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct NvlinkArguments {
    pub architecture: String,
    pub inputs: Vec<OsString>,
    pub output: PathBuf,
    /// Where the module ids go, as C source.
    pub registration_file: Option<PathBuf>,
    pub options: Vec<NvlinkOption>,
}

#[derive(Serialize, Deserialize)]
pub struct NvlinkOption {
    /// Without dashes.
    pub name: String,
    pub value: String,
    /// As they were written.
    pub words: Vec<String>,
}

impl NvlinkArguments {
    pub fn parse(words: impl IntoIterator<Item = String>) -> Result<Self> {
        let (mut parsed, mut words) = (Self::default(), words.into_iter());
        while let Some(word) = words.next() {
            let Some(option) = word.strip_prefix('-').map(|option| option.trim_prefix('-')) else {
                parsed.inputs.push(word.into());
                continue;
            };
            let takes_value = OPTIONS_WITH_A_VALUE.split(' ').any(|name| name == option);
            let separate = takes_value
                .then(|| words.next().with_context(|| format!("nvlink's {word} has no value")))
                .transpose()?;
            let is_library = !word.starts_with("--") && option.starts_with(['L', 'l']) && option != "lto";
            let (name, joined) =
                if is_library { option.split_at(1) } else { option.split_once('=').unwrap_or((option, "")) };
            let (name, value) = (name.to_owned(), separate.clone().unwrap_or_else(|| joined.to_owned()));
            match &*name {
                "o" => parsed.output = value.into(),
                "register-link-binaries" => parsed.registration_file = Some(value.into()),
                "arch" => parsed.architecture = value,
                _ => parsed.options.push(NvlinkOption {
                    name,
                    value,
                    words: [word].into_iter().chain(separate).collect(),
                }),
            }
        }
        Ok(parsed)
    }

    pub fn list_options<'a>(&'a self, names: &'a str) -> impl Iterator<Item = &'a NvlinkOption> {
        self.options.iter().filter(move |option| names.split(' ').any(|name| name == option.name))
    }

    /// `names` are separated by spaces.
    pub fn list_words<'a>(&'a self, names: &'a str) -> impl Iterator<Item = &'a String> {
        self.list_options(names).flat_map(|option| &option.words)
    }

    pub fn has_option(&self, names: &str) -> bool {
        self.list_options(names).next().is_some()
    }
}
