//! Languages, devices and targets, and the compatibility rules between targets.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use arrayvec::ArrayString;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::processor;

/// The name under which HIP takes SPIR-V for an architecture.
pub const AMD_SPIRV: &str = "amdgcnspirv";

/// The programming model, which decides the runtime that an image is registered with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Language {
    OpenMp,
    Cuda,
    Hip,
    Sycl,
    /// OpenMP or OpenACC, from GCC.
    Gomp,
}

impl Language {
    /// Decodes LLVM's offload kind. HIP is 3 up to clang 20 and 4 since. Only offlink's note uses 0x100.
    pub fn from_kind(kind: u64) -> Option<Self> {
        match kind {
            1 => Some(Self::OpenMp),
            2 => Some(Self::Cuda),
            3 | 4 => Some(Self::Hip),
            8 => Some(Self::Sycl),
            0x100 => Some(Self::Gomp),
            _ => None,
        }
    }

    pub fn kind(self) -> u16 {
        match self {
            Self::OpenMp => 1,
            Self::Cuda => 2,
            Self::Hip => 4,
            Self::Sycl => 8,
            Self::Gomp => 0x100,
        }
    }
}

impl fmt::Display for Language {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::OpenMp => "OpenMP",
            Self::Cuda => "CUDA",
            Self::Hip => "HIP",
            Self::Sycl => "SYCL",
            Self::Gomp => "GCC",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Cpu {
    X86_64,
    Aarch64,
}

/// The instruction set of a triple. The other components are ignored: `x86_64-pc-linux-gnu` and
/// `x86_64-unknown-linux-gnu` are one device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Device {
    Cpu(Cpu),
    Amdgpu,
    Nvptx,
    Spir(Spir),
    /// One that offlink has no back end for, by the first two components of its triple.
    Other(ArrayString<32>),
}

/// The output kind of SYCL device compilation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Spir {
    /// SPIR-V, which the runtime compiles.
    Jit,
    Cpu,
    Gpu,
}

impl Spir {
    const ALL: [Self; 3] = [Self::Jit, Self::Cpu, Self::Gpu];

    pub fn name(self) -> &'static str {
        match self {
            Self::Jit => "spir64",
            Self::Cpu => "spir64_x86_64",
            Self::Gpu => "spir64_gen",
        }
    }
}

impl Device {
    pub fn from_triple(triple: &str) -> Option<Self> {
        match triple.split('-').next()? {
            "x86_64" | "amd64" => Some(Self::Cpu(Cpu::X86_64)),
            "aarch64" | "arm64" => Some(Self::Cpu(Cpu::Aarch64)),
            // The new name may end with a version, as `amdgpu9.0a` does.
            name if name == "amdgcn" || name.starts_with("amdgpu") => Some(Self::Amdgpu),
            "nvptx64" => Some(Self::Nvptx),
            name => Spir::ALL.into_iter().find(|kind| kind.name() == name).map(Self::Spir),
        }
    }

    pub fn from_any_triple(triple: &str) -> Self {
        Self::from_triple(triple).unwrap_or_else(|| Self::create_other(triple))
    }

    pub fn create_other(triple: &str) -> Self {
        Self::Other(ArrayString::from(&triple.split('-').take(2).join("-")).unwrap_or_default())
    }

    pub fn is_cpu(self) -> bool {
        matches!(self, Self::Cpu(_))
    }

    pub fn is_spir(self) -> bool {
        matches!(self, Self::Spir(_))
    }
}

/// A device and its architecture, such as `gfx90a:xnack+`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Target {
    pub device: Device,
    /// Empty for code that runs on any processor of the device.
    pub processor: String,
    /// The AMD target features that are fixed on or off. Code works with either value of the others.
    features: BTreeMap<String, bool>,
}

impl Target {
    pub fn new(device: Device, architecture: &str) -> Self {
        // The bundle driver labels such code with AMDGPU's triple.
        let device = if architecture == AMD_SPIRV { Device::create_other("spirv64-amd") } else { device };
        let mut parts = architecture.split(':');
        // A runtime loads one image for the CPU, so all CPU code has the same target.
        let is_specific = |name: &&str| *name != "generic" && !device.is_cpu();
        let processor = parts.next().filter(is_specific).unwrap_or_default().to_owned();
        let features = parts
            .map(|feature| (feature.trim_end_matches(['+', '-']).to_owned(), feature.ends_with('+')))
            .collect();
        Self { device, processor, features }
    }

    /// The canonical form of the architecture string.
    pub fn architecture(&self) -> String {
        let features =
            self.features.iter().map(|(name, &on)| format!(":{name}{}", if on { '+' } else { '-' }));
        format!("{}{}", self.processor, features.format(""))
    }

    /// The least specific target that runs code for both, if there is one.
    pub fn merge(&self, other: &Self) -> Option<Self> {
        let processor = self.processor.as_str().max(&other.processor);
        let has_processor = |target: &Self| target.processor.is_empty() || target.processor == processor;
        let is_compatible = |(name, on)| other.features.get(name).is_none_or(|other_on| other_on == on);
        let can_merge = self.device == other.device && has_processor(self) && has_processor(other);
        (can_merge && self.features.iter().all(is_compatible)).then(|| Self {
            device: self.device,
            processor: processor.to_owned(),
            features: self.features.clone().into_iter().chain(other.features.clone()).collect(),
        })
    }

    /// Whether code built for `self` can be linked into an image whose target is `image`.
    pub fn runs_on(&self, image: &Self) -> bool {
        self.merge(image).as_ref() == Some(image)
    }

    /// As [`Self::runs_on`], but also true if `self` is for an earlier or a generic processor that `image` can run.
    pub fn links_into(&self, image: &Self) -> bool {
        let has_features = || Self { processor: image.processor.clone(), ..self.clone() }.runs_on(image);
        self.runs_on(image) || processor::links_into(&self.processor, &image.processor) && has_features()
    }

    /// Returns the image targets that cover all of `targets`: `gfx90a` merges into `gfx90a:xnack+`, while
    /// `gfx90a:xnack+` and `gfx90a:xnack-` remain separate.
    pub fn list_image_targets(targets: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut merged = BTreeSet::<Self>::new();
        for target in targets.into_iter().unique() {
            let combined = merged.iter().filter_map(|other| other.merge(&target)).collect_vec();
            merged.extend(combined);
            merged.insert(target);
        }
        let is_covered = |target: &Self| merged.iter().any(|other| other != target && target.runs_on(other));
        merged.iter().filter(|target| !is_covered(target)).cloned().collect()
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.device {
            _ if !self.processor.is_empty() => f.write_str(&self.architecture()),
            Device::Cpu(Cpu::X86_64) => f.write_str("x86_64"),
            Device::Cpu(Cpu::Aarch64) => f.write_str("aarch64"),
            Device::Amdgpu => f.write_str("amdgcn"),
            Device::Nvptx => f.write_str("nvptx64"),
            Device::Spir(kind) => f.write_str(kind.name()),
            Device::Other(name) => f.write_str(&name),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merge_ids(architectures: &str) -> String {
        let targets = architectures.split(' ').map(|name| Target::new(Device::Amdgpu, name));
        Target::list_image_targets(targets).iter().join(" ")
    }

    #[test]
    fn target_ids_merge_into_the_most_specific() {
        assert_eq!(merge_ids("gfx90a gfx90a:xnack+ gfx1030"), "gfx1030 gfx90a:xnack+");
        assert_eq!(merge_ids("gfx90a:xnack+ gfx90a:xnack- gfx90a"), "gfx90a:xnack- gfx90a:xnack+");
        assert_eq!(merge_ids("gfx90a:xnack+ gfx90a:sramecc-"), "gfx90a:sramecc-:xnack+");
        assert_eq!(merge_ids("gfx90a:xnack+:sramecc- gfx90a:sramecc-:xnack+"), "gfx90a:sramecc-:xnack+");
        assert_eq!(merge_ids("generic gfx906 gfx908"), "gfx906 gfx908");
    }
}
