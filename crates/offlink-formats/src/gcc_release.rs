//! What differs between the releases of GCC that offlink supports.

pub struct GccRelease {
    pub major_version: u16,
    /// The high half of the version word that an image is registered with. From 2, its data starts with the `requires` mask.
    pub libgomp_version: u16,
    /// The low half, for an amdgcn image.
    pub amdgcn_version: u16,
    /// Whether an amdgcn descriptor counts the indirect functions before the variables.
    pub counts_indirect_functions: bool,
    /// What `mkoffload` adds to the command line of the accelerator's compiler.
    pub compile_options: &'static [&'static str],
    /// Whether the program's constructor sets `HSA_XNACK` to the mode that its amdgcn image needs.
    pub sets_xnack: bool,
    /// Whether an optimizing compile replaces `omp_is_initial_device()` by 1 in the host's code.
    pub folds_initial_device: bool,
}

const GCC_12: GccRelease = GccRelease {
    major_version: 12,
    libgomp_version: 1,
    amdgcn_version: 2,
    counts_indirect_functions: false,
    compile_options: &[],
    sets_xnack: false,
    folds_initial_device: false,
};
const GCC_13: GccRelease = GccRelease { major_version: 13, libgomp_version: 2, amdgcn_version: 3, ..GCC_12 };
const GCC_14: GccRelease =
    GccRelease { major_version: 14, libgomp_version: 3, counts_indirect_functions: true, ..GCC_13 };
const GCC_15: GccRelease = GccRelease {
    major_version: 15,
    compile_options: &["-mfake-exceptions"],
    folds_initial_device: true,
    ..GCC_14
};
const GCC_16: GccRelease = GccRelease { major_version: 16, sets_xnack: true, ..GCC_15 };

static RELEASES: [GccRelease; 5] = [GCC_12, GCC_13, GCC_14, GCC_15, GCC_16];

impl GccRelease {
    /// A later release is unsupported until it is listed, because libgomp checks nothing but the version word.
    pub fn find(major_version: u16) -> Option<&'static Self> {
        RELEASES.iter().find(|release| release.major_version == major_version)
    }

    pub fn describe_supported() -> String {
        let [first, .., last] = &RELEASES;
        format!("GCC {} to {}", first.major_version, last.major_version)
    }
}
