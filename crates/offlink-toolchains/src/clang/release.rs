//! What differs between the releases of clang that offlink supports.

use offlink_formats::entry::Layout;

pub struct ClangRelease {
    pub major_version: u32,
    /// The layout of entries that its OpenMP runtime expects.
    pub entry_layout: Layout,
    /// It changes with the order of an OpenMP kernel's arguments, which the entry table does not record.
    pub kernel_abi: u8,
    /// Whether the wrapper runs LTO and `ptxas` itself, with other defaults than the device linkers have.
    pub wrapper_runs_lto: bool,
    /// Whether the wrapper gives the device link `-O2` if the command line has no level.
    pub wrapper_adds_level: bool,
    /// Whether libomptarget loads the last image that a device can run, and not the first.
    pub loads_last_image: bool,
    /// Whether its C interface prints the order of each value's uses, which code for AMDGPU records.
    pub libllvm_disassembles_amdgpu: bool,
}

const CLANG_19: ClangRelease = ClangRelease {
    major_version: 19,
    entry_layout: Layout::Unversioned,
    kernel_abi: 1,
    wrapper_runs_lto: true,
    wrapper_adds_level: true,
    loads_last_image: true,
    libllvm_disassembles_amdgpu: false,
};
const CLANG_20: ClangRelease =
    ClangRelease { major_version: 20, entry_layout: Layout::Version1, wrapper_runs_lto: false, ..CLANG_19 };
const CLANG_21: ClangRelease =
    ClangRelease { major_version: 21, wrapper_adds_level: false, loads_last_image: false, ..CLANG_20 };
const CLANG_22: ClangRelease =
    ClangRelease { major_version: 22, libllvm_disassembles_amdgpu: true, ..CLANG_21 };
const CLANG_23: ClangRelease = ClangRelease { major_version: 23, kernel_abi: 2, ..CLANG_22 };

static RELEASES: [ClangRelease; 5] = [CLANG_19, CLANG_20, CLANG_21, CLANG_22, CLANG_23];

impl ClangRelease {
    /// Returns the nearest release. A later one is taken for the newest, because its formats carry their own versions.
    pub fn find_nearest(major_version: u32) -> &'static Self {
        RELEASES.iter().rfind(|release| release.major_version <= major_version).unwrap_or(&RELEASES[0])
    }

    pub fn get_newest() -> &'static Self {
        Self::find_nearest(u32::MAX)
    }
}
