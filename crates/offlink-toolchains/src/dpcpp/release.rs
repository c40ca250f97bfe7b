//! What differs between the releases of DPC++ whose tables offlink writes. For any other, its own wrapper tool does.

use object::elf::DT_SONAME;
use offlink_formats::elf::Elf;
use offlink_jobs::mapping::Mapping;

use crate::clang::driver::Installation;

#[derive(Clone, Copy)]
pub struct DpcppRelease {
    /// libsycl does not look at the version of an image record, so its own name decides the layout.
    runtime: &'static str,
    pub record_version: u16,
    /// Whether an image record has the range of a manifest before that of the code.
    pub has_manifest: bool,
}

const DPCPP_2025: DpcppRelease =
    DpcppRelease { runtime: "libsycl.so.8", record_version: 2, has_manifest: true };
const DPCPP_2026: DpcppRelease =
    DpcppRelease { runtime: "libsycl.so.9", record_version: 3, has_manifest: false };

impl DpcppRelease {
    /// It goes by the library that `-lsycl` finds, because a prefix may also have the runtime of another release.
    pub fn find(installation: &Installation) -> Option<Self> {
        let library = installation.join_directory("../../lib/libsycl.so");
        let mapping = Mapping::open(&library).ok()?;
        let names = Elf::parse(mapping.bytes()).ok()?.dynamic_strings(DT_SONAME).ok()?;
        [DPCPP_2025, DPCPP_2026].into_iter().find(|release| names.contains(&release.runtime.as_bytes()))
    }
}
