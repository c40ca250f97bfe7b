//! LLVM through the toolchain's programs, for an installation that has no libLLVM, such as ROCm's.

use std::path::PathBuf;

use anyhow::Result;
use offlink_core::{CommandTemplate, Fingerprint, INPUTS, OUTPUT, Session, ToolOutput};
use offlink_jobs::mapping::Mapping;
use offlink_jobs::process::Command;

use super::generator::{CodeGenerator, IrText, LtoPipeline};
use crate::clang::commands::DeviceCommands;
use crate::clang::installation::Installation;

pub struct ExternalTools<'a> {
    pub(super) session: &'a Session,
    pub(super) installation: &'a Installation,
    pub(super) commands: &'a DeviceCommands,
    /// clang, as a converter from bitcode to text and back. Its fingerprint covers its libLLVM too.
    pub disassembler: CommandTemplate,
    assembler: CommandTemplate,
}

impl<'a> ExternalTools<'a> {
    pub fn new(
        session: &'a Session,
        installation: &'a Installation,
        commands: &'a DeviceCommands,
        triple: &str,
    ) -> Result<Self> {
        let clang = Command::new(installation.find_tool("clang")?).args(["-cc1", "-triple", triple]);
        let options = ["-emit-llvm-uselists", "-disable-llvm-passes", "-w", "-x", "ir", INPUTS, "-o", OUTPUT];
        let [disassembler, assembler] =
            ["-emit-llvm", "-emit-llvm-bc"].map(|action| clang.clone().arg(action));
        let disassembler = CommandTemplate::from_command(session, disassembler.args(options))?;
        let assembler = CommandTemplate::from_command(session, assembler.args(options))?;
        Ok(Self { session, installation, commands, disassembler, assembler })
    }

    /// Returns the path of the bitcode.
    pub fn assemble_text(&self, text: &[u8]) -> Result<PathBuf> {
        let source = self.session.write_temporary_file("ll", text)?;
        let bitcode = source.with_extension("bc");
        self.assembler.run(self.session, &[source], &bitcode).map(|_| bitcode)
    }
}

impl CodeGenerator for ExternalTools<'_> {
    fn uses_linker_lto(&self) -> bool {
        true
    }

    fn compute_fingerprint(&self, _: LtoPipeline) -> Fingerprint {
        let stages = self.commands.lto_stages.iter().flatten();
        let tools = [&self.assembler, &self.commands.lto_codegen].into_iter().chain(stages);
        Fingerprint::combine("tools", tools.map(CommandTemplate::fingerprint), &())
    }

    fn disassemble_bitcode(&self, bitcode: &[u8]) -> Result<IrText> {
        let path = self.session.create_temporary_path("input.ll");
        self.disassembler.run(self.session, &[self.session.write_temporary_file("bc", bitcode)?], &path)?;
        Mapping::open(&path).map(IrText::Mapped)
    }

    fn compile_unit(&self, text: &str, _: LtoPipeline) -> Result<ToolOutput> {
        let bitcode = self.assemble_text(text.as_bytes())?;
        let [optimized, code] = ["optimized.bc", "code"].map(|suffix| bitcode.with_extension(suffix));
        let Some([optimize, generate]) = &self.commands.lto_stages else {
            return self.commands.lto_codegen.run_and_read(self.session, &[bitcode], &code);
        };
        let messages = optimize.run(self.session, &[bitcode], &optimized)?;
        let output = generate.run_and_read(self.session, &[optimized], &code)?;
        Ok(ToolOutput { messages: messages + &output.messages, ..output })
    }
}
