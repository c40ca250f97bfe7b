//! AMD GPUs: LLVM writes an object for each unit, and lld links them into a code object.

use std::ffi::OsString;

use anyhow::Result;
use offlink_core::DeviceLinkInput;
use offlink_formats::amdgpu_metadata::{self, Metadata};
use offlink_formats::elf::Elf;
use offlink_formats::kernel_descriptor::RegisterFile;
use offlink_formats::target::Target;
use offlink_ir::CallModel;
use rayon::prelude::*;

use super::amdgpu_registers::{Callees, Probe};
use super::interface::{Backend, DriverCommands, PlaceholderObject};
use super::lto_options::CodegenOptions;
use crate::clang::options::ClangOptions;

pub struct Amdgpu;

impl Backend for Amdgpu {
    fn list_clang_arguments(&self, _: &ClangOptions, target: &Target, _: &DeviceLinkInput) -> Vec<OsString> {
        vec![format!("-mcpu={}", target.architecture()).into(), "-Wl,--no-undefined".into()]
    }

    fn adjust_commands(&self, commands: &mut DriverCommands, _: &ClangOptions) -> Result<()> {
        commands.codegen.llvm_target = "AMDGPU".to_owned();
        commands.codegen.machine_level.get_or_insert(commands.codegen.level.max(2));
        // The code generator may call a library function that the bitcode did not.
        if commands.libraries.list_files().next().is_some() {
            commands.native_link = commands.lto_link.clone();
        }
        commands.native_link.arguments.push("--no-demangle".into());
        commands.lto_link.arguments.push("--no-demangle".into());
        Ok(())
    }

    fn get_call_model(&self, codegen: &CodegenOptions) -> CallModel {
        let is_known = RegisterFile::from_processor(&codegen.processor).is_some();
        if is_known && codegen.allows_linked_functions() { CallModel::Probed } else { CallModel::WithinUnit }
    }

    /// All kernels are described in one note, as after a whole-program link. ROCm's loader can merge
    /// several, but some versions then drop kernels silently.
    fn finish_objects(
        &self,
        objects: &[PlaceholderObject],
        codegen: &CodegenOptions,
    ) -> Result<Vec<Vec<u8>>> {
        let read = |object: &PlaceholderObject| {
            let elf = Elf::parse(object.object)?;
            let mut metadata = Metadata::read(&elf, |name| object.rename_symbol(name))?;
            Ok((Probe::extract(&elf, &mut metadata)?, metadata))
        };
        let (probes, mut notes): (Vec<_>, Vec<_>) = objects.par_iter().map(read).collect::<Result<_>>()?;
        let callees = RegisterFile::from_processor(&codegen.processor)
            .map(|file| Callees { probes: probes.into_iter().flatten().collect(), file });
        let raise = |(object, note)| {
            callees.as_ref().map_or(Ok(Vec::new()), |callees| callees.raise_registers(object, note))
        };
        let descriptors: Vec<_> = objects.par_iter().zip(&mut notes).map(raise).collect::<Result<_>>()?;

        let note = Metadata::merge(notes)?.into_note()?;
        let finish = |(index, object): (usize, &PlaceholderObject)| {
            object.rename_and_edit(|elf, editor| {
                if let Some(section) = elf.find_section(amdgpu_metadata::SECTION) {
                    editor.replace_section(section.index, if index == 0 { note.clone() } else { Vec::new() });
                }
                descriptors[index]
                    .iter()
                    .try_for_each(|(symbol, descriptor)| editor.overwrite_symbol(symbol, &descriptor.0))
            })
        };
        objects.par_iter().enumerate().map(finish).collect()
    }
}
