//! Replaces the driver's `ptxas` job: groups of kernels are assembled with `-ewp`, which generates the code of a whole
//! program, and `nvlink` joins them.

use std::iter::zip;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use itertools::Itertools;
use offlink_core::{
    CommandTemplate, Fingerprint, INPUTS, Job, JobDescription, OUTPUT, Session, ToolOutput, find_program,
    find_tool, run_jobs, split_into_chunks, write_numbered_files,
};
use offlink_formats::cubin;
use offlink_formats::ptx_module::{self, ItemKind};
use offlink_formats::symbol::Binding;
use offlink_jobs::key::digest;
use offlink_jobs::process::Command;

use crate::driver_jobs::{find_option_value, uses_other_files};
use crate::ptx_graph::{Dependencies, KernelSet, Program, Symbol, is_system_call, summarize_items};

/// A kernel with this much PTX is a group of its own, which other files can then reuse.
const MIN_GROUP_COST: u64 = 30_000;

/// The options that the driver gives `ptxas` for an optimized whole program.
const PLAIN_OPTIONS: [&str; 7] = ["-m64", "-O1", "-O2", "-O3", "--gpu-name", "--output-file", "-lineinfo"];

pub struct PtxAssembler {
    architecture: String,
    pub output_path: PathBuf,
    whole: CommandTemplate,
    /// `ptxas -ewp` and `nvlink`, unless an option may mean something else for a group.
    split: Option<[CommandTemplate; 2]>,
}

struct AssembleJob<'a> {
    architecture: &'a str,
    tool: &'a CommandTemplate,
    text: String,
}

impl PtxAssembler {
    /// `job` reads `input`.
    pub fn new(session: &Session, job: &Command, input: &Path) -> Result<Self> {
        let get_value = |name| find_option_value(job, name).with_context(|| format!("ptxas has no `{name}`"));
        let (architecture, output) = (get_value("--gpu-name")?, get_value("--output-file")?);
        let ptxas = job.with_arguments(job.arguments.iter().map(|word| match word {
            _ if word == input => INPUTS.into(),
            _ if word == output => OUTPUT.into(),
            _ => word.clone(),
        }));
        let options =
            job.arguments.iter().map(|word| word.to_string_lossy()).filter(|word| word.starts_with('-'));
        let options = options.filter(|option| !PLAIN_OPTIONS.contains(&&**option)).collect_vec();
        let nvlink = find_tool("nvlink", find_program(&job.program)?.parent().map(Path::to_owned));
        let create_split = |nvlink| {
            let nvlink =
                Command::new(nvlink).args(["-m64", "--arch"]).arg(architecture).args([INPUTS, "-o", OUTPUT]);
            let [ptxas, nvlink] =
                [ptxas.clone().arg("-ewp"), nvlink].map(|tool| CommandTemplate::from_command(session, tool));
            anyhow::Ok([ptxas?, nvlink?])
        };
        let split = nvlink.ok().filter(|_| options.is_empty()).map(create_split).transpose()?;
        let writes_files = options.iter().any(|option| uses_other_files(option));
        let whole = CommandTemplate::new(
            session,
            ptxas,
            &offlink_core::Dependencies { writes_files, ..Default::default() },
        )?;
        Ok(Self {
            architecture: architecture.to_string_lossy().into_owned(),
            output_path: output.into(),
            whole,
            split,
        })
    }

    pub fn fingerprint(&self) -> Fingerprint {
        let tools = self.split.iter().flatten().chain([&self.whole]);
        Fingerprint::combine("ptxas commands", tools.map(CommandTemplate::fingerprint), &())
    }

    fn create_jobs(&self, module: &str) -> Vec<AssembleJob<'_>> {
        let groups = self.split.as_ref().and_then(|[ptxas, _]| Some((ptxas, divide_module(module)?)));
        let (tool, texts) = groups.unwrap_or_else(|| (&self.whole, vec![module.to_owned()]));
        texts.into_iter().map(|text| AssembleJob { architecture: &self.architecture, tool, text }).collect()
    }

    fn join_cubins(&self, session: &Session, mut cubins: Vec<ToolOutput>) -> Result<ToolOutput> {
        let Some([_, nvlink]) = self.split.as_ref().filter(|_| cubins.len() > 1) else {
            return Ok(cubins.swap_remove(0));
        };
        let directory = session.create_job_directory(&self.architecture)?;
        let files = write_numbered_files(&directory, "cubin", cubins.iter().map(|cubin| &cubin.data))?;
        let image = nvlink.run_and_read(session, &files, &directory.join("image"))?;
        let data = cubin::finish_joined_image(cubins.iter().map(|cubin| &*cubin.data), &image.data)?;
        Ok(ToolOutput { messages: cubins.iter().map(|cubin| &*cubin.messages).unique().collect(), data })
    }
}

/// Returns the cubin of each module.
pub fn assemble_modules(session: &Session, modules: &[(&PtxAssembler, &str)]) -> Result<Vec<ToolOutput>> {
    let jobs = modules.iter().map(|(assembler, module)| assembler.create_jobs(module)).collect_vec();
    zip(modules, run_jobs(session, &jobs)?)
        .map(|((assembler, _), cubins)| assembler.join_cubins(session, cubins))
        .collect()
}

/// Returns the PTX of each group, if there are several.
fn divide_module(module: &str) -> Option<Vec<String>> {
    let text = ptx_module::remove_comments(module);
    let items = ptx_module::parse_items(&text).ok().filter(|_| !text.contains(".file"))?;
    let symbols = summarize_items(&items);
    // A cycle through a pointer would go unnoticed, and would leave its kernel without a stack.
    let is_unsupported = |symbol: &Symbol| {
        let is_external_call =
            symbol.kind == ItemKind::Function && symbol.binding == Some(Binding::Undefined);
        symbol.uses_function_pointers || is_external_call && !is_system_call(&symbol.name)
    };
    let program = Program::new(vec![&symbols]).ok().filter(|_| !symbols.iter().any(is_unsupported))?;
    let dependencies = Dependencies::analyze(&program, |symbol| symbol.binding.is_some()).ok()?;
    let sets = dependencies.list_inseparable().into_iter().map(|KernelSet { roots, .. }| roots);
    let (large, small): (Vec<_>, Vec<_>) =
        sets.partition(|roots| dependencies.measure_cost(roots) >= MIN_GROUP_COST);
    let measure = |roots: &Vec<usize>| {
        let name = &symbols[dependencies.closures[roots[0]][0].index].name;
        (dependencies.measure_cost(roots), Some(digest(name.as_bytes())))
    };
    let groups = split_into_chunks(small, 4 * MIN_GROUP_COST, measure)
        .into_iter()
        .map(|sets| sets.concat())
        .chain(large);
    let write_group = |roots: Vec<usize>| {
        let indices = dependencies.list_reached(&roots).map(|id| id.index).unique().sorted();
        // Each group has its own copy of a function and of shared memory, which `nvlink` must not merge.
        let items = indices.map(|index| items[index]).map(|item| match item.kind {
            ItemKind::Function | ItemKind::SharedVariable if item.binding != Some(Binding::Undefined) => {
                item.make_local()
            }
            _ => item,
        });
        ptx_module::write_module(&text, &items.collect_vec())
    };
    let is_worthwhile = symbols.iter().map(|symbol| symbol.cost).sum::<u64>() >= 2 * MIN_GROUP_COST;
    Some(groups.map(write_group).collect_vec()).filter(|groups| is_worthwhile && groups.len() > 1)
}

impl Job for AssembleJob<'_> {
    type Output = ToolOutput;
    const ACTIVITY: &'static str = "assembling kernels";

    fn fingerprint(&self) -> Fingerprint {
        Fingerprint::combine("ptx group", [self.tool.fingerprint()], &self.text)
    }

    fn describe_job(&self) -> JobDescription<'_> {
        let kernel =
            self.text.split_once(".entry ").and_then(|(_, rest)| ptx_module::split_tokens(rest).next());
        let label = format!("{} for {}", kernel.unwrap_or("variables"), self.architecture);
        JobDescription::new(label, [], self.text.len() as u64, [60, 200])
    }

    fn run_job(&self, session: &Session) -> Result<ToolOutput> {
        let path = session.write_temporary_file("ptx", self.text.as_bytes())?;
        let cubin = path.with_extension("cubin");
        self.tool.run_and_read(session, &[path], &cubin)
    }
}
