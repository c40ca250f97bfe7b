//! Verifies that the images of a linked program define every kernel and variable that its host code uses.

mod amdgpu;
mod architecture;
mod entries;
mod findings;
mod gcc;
mod nvcc;
mod openmp;
mod sycl;

use std::path::Path;

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use offlink_formats::note::{DIRECTORY_SECTION, LinkNote};
use offlink_jobs::arena::Arena;

pub use self::findings::Findings;
use crate::input_file;

/// With a `gpu`, such as `sm_90` or `gfx90a:xnack+`, checks only the images that it would load.
pub fn check_program(path: &Path, gpu: Option<&str>) -> Result<Findings> {
    let arena = Arena::default();
    let files = input_file::open(&arena, path)?;
    let program = files.iter().exactly_one().ok().and_then(|file| Some((file, file.parse_elf()?)));
    let Some((file, elf)) = program.filter(|(_, elf)| !elf.is_relocatable()) else {
        bail!("{}: not a linked program or shared library", path.display());
    };
    let mut images = file.map_images(file.select_own_images(), Ok)?;
    let run_checks = || {
        let mut findings = Findings::default();
        // A linker script may discard notes.
        let is_by_offlink =
            !LinkNote::read_all(&elf)?.is_empty() || elf.find_section(DIRECTORY_SECTION).is_some();
        if let Some(gpu) = gpu {
            images = architecture::select_images(images, gpu, &mut findings)?;
        }
        findings.image_count = images.len();
        if findings.errors.is_empty() {
            entries::check(path, &elf, &images, is_by_offlink, &mut findings)?;
            gcc::check(&elf, &images, is_by_offlink, &mut findings)?;
            amdgpu::check(&images, &mut findings)?;
            nvcc::check(&elf, &images, &mut findings)?;
            sycl::check(&elf, &images, &mut findings)?;
        }
        let [errors, warnings] =
            [findings.errors, findings.warnings].map(|list| list.into_iter().unique().collect());
        anyhow::Ok(Findings { errors, warnings, ..findings })
    };
    run_checks().with_context(|| file.name.clone())
}
