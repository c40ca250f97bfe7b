//! The jobs of a split link: a summary of each module, NVVM for each group, and `ptxas` for what that writes.

use std::path::PathBuf;
use std::sync::OnceLock;

use anyhow::{Result, anyhow};
use bstr::ByteSlice;
use itertools::Itertools;
use offlink_core::{CommandTemplate, Fingerprint, InputObject, Job, JobDescription, Session, ToolOutput};
use offlink_formats::names::format_truncated_list;
use offlink_formats::{ptx, ptx_module};
use offlink_jobs::key::{Digest, digest};
use serde::{Deserialize, Serialize};

use super::commands::{SplitCommands, find_thread_option};
use super::object::Module;
use super::planner::{Group, VariableRole};
use crate::ptx_graph::{Summary, summarize_module};

/// Any cubin among its inputs makes `nvlink` keep every external symbol.
const EMPTY_MODULE: &str = ".version 7.0\n.target sm_50\n.address_size 64\n";

/// `ptxas` gets threads for a group with more PTX than this, which takes it about two seconds.
const MIN_THREADED_LENGTH: usize = 400_000;

/// It keeps a list of names from being empty.
const NO_SYMBOL: &str = ".none";

#[derive(Clone, Serialize, Deserialize)]
pub struct PtxOutput {
    pub text: String,
    pub messages: String,
}

/// A module's IR for one architecture.
pub struct Source<'a> {
    pub object: &'a InputObject<'a>,
    fat_binary: &'a [u8],
    pub digest: Digest,
    pub commands: &'a SplitCommands,
    /// Unlike the object, this file does not say what the host names.
    path: OnceLock<Result<PathBuf>>,
}

impl<'a> Source<'a> {
    /// `None` if `module` has no IR for the architecture.
    pub fn new(module: &Module<'a>, commands: &'a SplitCommands) -> Option<Self> {
        let (fat_binary, _) = module.find_ir(&commands.architecture)?;
        Some(Self {
            object: module.object,
            fat_binary,
            digest: module.digest,
            commands,
            path: OnceLock::new(),
        })
    }

    fn write_file(&self, session: &Session) -> Result<PathBuf> {
        let path = self.path.get_or_init(|| session.write_temporary_file("fatbin", self.fat_binary));
        path.as_ref().cloned().map_err(|error| anyhow!("{error:#}"))
    }
}

/// Runs `nvlink` on `sources`. Its messages get the names of their objects.
fn run_nvvm(
    session: &Session,
    tool: &CommandTemplate,
    sources: &[&Source],
    others: Vec<PathBuf>,
) -> Result<PtxOutput> {
    let files: Vec<_> = sources.iter().map(|source| source.write_file(session)).try_collect()?;
    let restore_names = |text: String| {
        files
            .iter()
            .zip(sources)
            .fold(text, |text, (path, source)| text.replace(&*path.to_string_lossy(), &source.object.name))
    };
    let path = session.create_temporary_path("ptx");
    let output = tool.run_and_read(session, &[&files[..], &others].concat(), &path);
    let ToolOutput { data, messages } =
        output.map_err(|error| anyhow!(restore_names(format!("{error:#}"))))?;
    let text = ptx::fix_file_attributes(data);
    let text = ptx_module::remove_comments(text.to_str_lossy().trim_end_matches('\0'));
    Ok(PtxOutput { text, messages: restore_names(messages) })
}

fn assemble_text(
    session: &Session,
    assembler: &CommandTemplate,
    text: &str,
    option: Option<&str>,
) -> Result<ToolOutput> {
    let source = session.write_temporary_file("ptx", text.as_bytes())?;
    assembler.run_and_read(
        session,
        &option.map(PathBuf::from).into_iter().chain([source]).collect_vec(),
        &session.create_temporary_path("cubin"),
    )
}

impl Job for Source<'_> {
    type Output = Summary;
    const ACTIVITY: &'static str = "reading device code";

    fn fingerprint(&self) -> Fingerprint {
        Fingerprint::combine("nvcc summary", [self.commands.summarizer.fingerprint()], &self.digest)
    }

    fn describe_job(&self) -> JobDescription<'_> {
        JobDescription::new(self.object.name.clone(), [self.object], self.fat_binary.len() as u64, [80, 200])
    }

    fn run_job(&self, session: &Session) -> Result<Summary> {
        let SplitCommands { summarizer, abi_assembler, .. } = self.commands;
        let key = Fingerprint::combine("empty cubin", [abi_assembler.fingerprint()], &());
        let cubin =
            session.get_or_compute(key, [], || assemble_text(session, abi_assembler, EMPTY_MODULE, None))?;
        let PtxOutput { text, .. } = run_nvvm(
            session,
            summarizer,
            &[self],
            vec![session.write_temporary_file("cubin", &cubin.data)?],
        )?;
        Ok(summarize_module(&text))
    }
}

pub struct OptimizeJob<'a> {
    pub group: &'a Group<'a>,
    pub sources: &'a [Source<'a>],
}

impl<'a> OptimizeJob<'a> {
    fn get_commands(&self) -> &'a SplitCommands {
        self.sources[0].commands
    }

    fn list_sources(&self) -> impl Iterator<Item = &'a Source<'a>> {
        self.group.modules.iter().map(|&index| &self.sources[index])
    }

    /// Returns the objects that it reads, starting with that of its first kernel.
    pub fn list_objects(&self) -> Vec<&'a InputObject<'a>> {
        let indices = [self.group.primary_module].into_iter().chain(self.group.modules.iter().copied());
        indices.unique().map(|index| self.sources[index].object).collect()
    }

    /// Returns the options with which `nvlink` tells NVVM what the host names. Its own `-kernels-used` matches substrings,
    /// in a time that is quadratic in the length of a name.
    fn format_selection(&self) -> Vec<String> {
        let named = self
            .group
            .variables
            .iter()
            .filter(|(_, role)| **role == VariableRole::Named)
            .map(|(name, _)| name);
        let kernels = self.group.kernels.iter().chain([&NO_SYMBOL]).join(",");
        let variables = named.chain([&NO_SYMBOL]).join(",");
        // External or internal; a kernel, a global or a constant.
        let lists =
            ["e", "i"].into_iter().cartesian_product([("k", &kernels), ("g", &variables), ("c", &variables)]);
        let options =
            lists.map(|(linkage, (kind, names))| format!(r#"-Xnvvm="-host-ref-{linkage}{kind}={names}""#));
        options.chain(["-Xnvvm=-has-global-host-info".to_owned()]).collect()
    }
}

impl Job for OptimizeJob<'_> {
    type Output = PtxOutput;
    const ACTIVITY: &'static str = "optimizing kernels";

    fn fingerprint(&self) -> Fingerprint {
        let digests = self.list_sources().map(|source| source.digest).collect_vec();
        Fingerprint::combine(
            "nvcc group",
            [self.get_commands().optimizer.fingerprint()],
            &(digests, self.format_selection()),
        )
    }

    fn describe_job(&self) -> JobDescription<'_> {
        let label = format!(
            "{} for {}",
            self.group.kernels.first().unwrap_or(&"variables"),
            self.get_commands().architecture
        );
        JobDescription::new(label, self.list_objects(), self.group.cost, [120, 40])
    }

    fn run_job(&self, session: &Session) -> Result<Self::Output> {
        session.report.lock_record().counts.compiled_units += 1;
        let selection = self.format_selection().into_iter().map(PathBuf::from).collect();
        run_nvvm(session, &self.get_commands().optimizer, &self.list_sources().collect_vec(), selection)
    }
}

/// Its key is the PTX, so an edit repeats it only for the groups whose code changes.
pub struct AssembleJob<'a> {
    pub parent: &'a OptimizeJob<'a>,
    /// Whether any group calls the device runtime.
    pub calls_runtime: bool,
    pub text: &'a str,
}

impl AssembleJob<'_> {
    fn get_assembler(&self) -> &CommandTemplate {
        let commands = self.parent.get_commands();
        if self.calls_runtime { &commands.abi_assembler } else { &commands.assembler }
    }
}

impl Job for AssembleJob<'_> {
    type Output = ToolOutput;
    const ACTIVITY: &'static str = "compiling kernels";

    fn fingerprint(&self) -> Fingerprint {
        Fingerprint::combine(
            "nvcc cubin",
            [self.get_assembler().fingerprint()],
            &digest(self.text.as_bytes()),
        )
    }

    fn describe_job(&self) -> JobDescription<'_> {
        let description =
            JobDescription::new(self.parent.describe_job().label, [], self.text.len() as u64, [80, 60]);
        JobDescription { parent: Some(self.parent.fingerprint()), ..description }
    }

    fn run_job(&self, session: &Session) -> Result<ToolOutput> {
        let is_large = self.parent.group.merge_reason.is_some() && self.text.len() > MIN_THREADED_LENGTH;
        let option = is_large.then(|| find_thread_option(&self.parent.get_commands().ptxas)).flatten();
        assemble_text(session, self.get_assembler(), self.text, option).map_err(|error| {
            let files =
                format_truncated_list(self.parent.list_objects().iter().map(|object| object.name.clone()));
            anyhow!("{files}: cannot compile for {}: {error:#}", self.parent.get_commands().architecture)
        })
    }
}
