//! LLVM in long-lived worker processes that have loaded the toolchain's libLLVM.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;
use offlink_core::{Fingerprint, MEGABYTE, ToolOutput};
use offlink_jobs::machine::run_with_memory_limit;
use offlink_jobs::mapping::Mapping;
use offlink_jobs::process::Command;
use offlink_jobs::worker::{WorkerPool, serve_requests};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::external_tools::ExternalTools;
use super::generator::{CodeGenerator, IrText, LtoPipeline, SMALL_MODULE_SIZE};
use super::libllvm::Llvm;
use crate::clang::backend::CodegenOptions;

/// The argument with which offlink runs itself as a worker.
pub const WORKER_ARGUMENT: &str = "--llvm-worker";

#[derive(Clone, Serialize, Deserialize)]
struct WorkerConfig {
    library: PathBuf,
    codegen: CodegenOptions,
}

#[derive(Serialize, Deserialize)]
enum Task {
    Disassemble { bitcode: ByteBuf, path: Option<OsString> },
    Compile { text: String, passes: String, is_reread: bool },
    LoadOnly,
}

pub fn serve_as_worker() -> Result<()> {
    let mut loaded = None;
    serve_requests(|(config, task): (WorkerConfig, Task)| {
        let llvm = match &mut loaded {
            Some(llvm) => llvm,
            None => loaded.insert(Llvm::load(&config.library, config.codegen)?),
        };
        Ok(ByteBuf::from(match task {
            Task::Disassemble { bitcode, path } => {
                // One corrupt number can make LLVM's reader fill all memory.
                let limit = 1024 * MEGABYTE + 200 * bitcode.len() as u64;
                run_with_memory_limit(limit, || llvm.disassemble(&bitcode, path.as_deref()))?
            }
            Task::Compile { text, passes, is_reread } => llvm.compile(&text, &passes, is_reread)?,
            Task::LoadOnly => Vec::new(),
        }))
    })
}

pub struct LibLlvmWorkers<'a> {
    /// For what the C interface cannot do.
    tools: ExternalTools<'a>,
    pool: WorkerPool,
    config: WorkerConfig,
    can_disassemble: bool,
}

impl<'a> LibLlvmWorkers<'a> {
    /// Returns `tools` if workers cannot replace them. It starts a process only to check options for LLVM.
    pub fn try_replace(tools: ExternalTools<'a>) -> Result<Box<dyn CodeGenerator + 'a>> {
        let ExternalTools { session, installation, commands, .. } = tools;
        let library = installation.find_libllvm().filter(|_| !session.settings.avoids_libllvm);
        let Some(library) = library else { return Ok(Box::new(tools)) };
        let config = WorkerConfig { library, codegen: commands.codegen.clone() };
        let fingerprint = Fingerprint::combine("options", [tools.disassembler.fingerprint()], &config);
        if !session.get_or_compute(fingerprint, [], || has_all_options(&config))? {
            return Ok(Box::new(tools));
        }
        let can_disassemble =
            installation.release().libllvm_disassembles_amdgpu || config.codegen.llvm_target != "AMDGPU";
        Ok(Box::new(Self { tools, pool: create_pool()?, config, can_disassemble }))
    }

    fn run_task(&self, task: Task) -> Result<ToolOutput> {
        let (data, messages) = self.pool.send_request::<ByteBuf>(&(&self.config, task))?;
        Ok(ToolOutput { data: data.into_vec(), messages })
    }
}

impl CodeGenerator for LibLlvmWorkers<'_> {
    fn uses_linker_lto(&self) -> bool {
        false
    }

    fn compute_fingerprint(&self, pipeline: LtoPipeline) -> Fingerprint {
        let options = (&self.config.codegen, pipeline == LtoPipeline::Thin);
        match pipeline {
            LtoPipeline::Linker => self.tools.compute_fingerprint(pipeline),
            _ => Fingerprint::combine("worker", [self.tools.disassembler.fingerprint()], &options),
        }
    }

    fn disassemble_bitcode(&self, bitcode: &[u8]) -> Result<IrText> {
        if !self.can_disassemble {
            return self.tools.disassemble_bitcode(bitcode);
        }
        let task = |path| Task::Disassemble { bitcode: ByteBuf::from(bitcode), path };
        if bitcode.len() < SMALL_MODULE_SIZE {
            return Ok(IrText::Owned(self.run_task(task(None))?.data));
        }
        let path = self.tools.session.create_temporary_path("input.ll");
        self.run_task(task(Some(path.clone().into())))?;
        Mapping::open(&path).map(IrText::Mapped)
    }

    fn compile_unit(&self, text: &str, pipeline: LtoPipeline) -> Result<ToolOutput> {
        let name = match pipeline {
            LtoPipeline::Linker => return self.tools.compile_unit(text, pipeline),
            LtoPipeline::Thin => "thinlto",
            LtoPipeline::Full => "lto",
        };
        if self.tools.session.settings.saves_temporaries {
            self.tools.session.write_temporary_file("ll", text.as_bytes())?;
        }
        // At low levels the pipeline keeps `available_externally` constants, and NVPTX would then define them.
        let passes = format!("verify,{name}<O{}>,elim-avail-extern", self.config.codegen.level);
        let is_reread = self.config.codegen.partition_count > 1 && pipeline == LtoPipeline::Full;
        self.run_task(Task::Compile { text: text.to_owned(), passes, is_reread })
    }
}

fn create_pool() -> Result<WorkerPool> {
    let worker = Command::new(std::env::current_exe()?).arg(WORKER_ARGUMENT);
    // mimalloc keeps freed pages for 1000 ms, which can double a huge kernel's peak. 10 ms would cost time.
    Ok(WorkerPool::new(worker.with_variable("MIMALLOC_PURGE_DELAY", "100")))
}

/// Some options belong to the linker and not to the library, whose C interface would silently ignore them.
/// With `--help-hidden` it lists the ones that it has, and exits.
fn has_all_options(config: &WorkerConfig) -> Result<bool> {
    if config.codegen.options.is_empty() {
        return Ok(true);
    }
    let mut probe = config.clone();
    probe.codegen.options = vec!["--help-hidden".to_owned()];
    let reply = create_pool()?.send_request::<ByteBuf>(&(probe, Task::LoadOnly));
    let help = reply.map_or_else(|exit| exit.to_string(), |(_, help)| help);
    let known_names: Vec<_> = help.lines().map(parse_option_name).collect();
    Ok(config.codegen.options.iter().all(|option| known_names.contains(&parse_option_name(option))))
}

fn parse_option_name(option: &str) -> Option<&str> {
    option.trim_start_matches([' ', '-']).split([' ', '=', '[']).next()
}
