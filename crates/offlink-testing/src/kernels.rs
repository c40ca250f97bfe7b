//! Compares the GPU kernels of two programs, using the vendors' own disassemblers.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use offlink_formats::container;
use offlink_formats::elf::Elf;
use regex::Regex;

use crate::workspace::get_toolchain_directory;

#[derive(Default)]
pub struct Kernel {
    /// With addresses masked.
    instructions: Vec<String>,
    registers: u64,
    scratch: u64,
    shared_memory: u64,
    /// The number of concurrent waves or warps that its register count allows.
    occupancy: u64,
}

/// By architecture and name.
pub type Kernels = BTreeMap<(String, String), Kernel>;

#[derive(Default)]
pub struct Comparison {
    pub identical: usize,
    pub different: Vec<String>,
    /// Lower occupancy, more scratch or more shared memory than padding to 8 bytes explains.
    pub worse: Vec<String>,
    /// In the first program only.
    pub absent: Vec<String>,
}

pub fn compare_programs(stock_program: &Path, program: &Path) -> Result<Comparison> {
    let (stock_kernels, kernels) = (read_kernels(stock_program)?, read_kernels(program)?);
    let mut comparison = Comparison::default();
    for (key @ (architecture, name), expected) in &stock_kernels {
        let Some(actual) = kernels.get(key).filter(|kernel| kernel.instructions != ["s_trap 2", "s_endpgm"])
        else {
            comparison.absent.push(name.clone());
            continue;
        };
        let [resources, stock_resources] = [actual, expected].map(|kernel| {
            format!(
                "{} registers, {} scratch, {} shared",
                kernel.registers, kernel.scratch, kernel.shared_memory
            )
        });
        let description = format!("{name} for {architecture}: {resources} against stock's {stock_resources}");
        if actual.occupancy < expected.occupancy
            || actual.scratch > expected.scratch
            || actual.shared_memory > expected.shared_memory.next_multiple_of(8)
        {
            comparison.worse.push(description.clone());
        }
        match actual.instructions == expected.instructions && actual.registers <= expected.registers {
            true => comparison.identical += 1,
            false => comparison.different.push(description),
        }
    }
    Ok(comparison)
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let lists = [("different", &self.different), ("worse", &self.worse), ("absent", &self.absent)];
        let counts = lists.iter().map(|(label, list)| format!("{label}={}", list.len())).join(" ");
        writeln!(f, "identical={} {counts}", self.identical)?;
        for (label, list) in lists {
            list.iter().try_for_each(|item| writeln!(f, "{label}: {item}"))?;
        }
        Ok(())
    }
}

pub fn read_kernels(program: &Path) -> Result<Kernels> {
    let directory = tempfile::tempdir()?;
    let image = directory.path().join("image");
    let data = fs_err::read(program)?;
    let elf = Elf::parse(&data)?;
    let read_section = |name| elf.find_section(name).map(|section| elf.contents(section)).transpose();
    let mut kernels = Kernels::new();

    if read_section(".nv_fatbin")?.is_some() {
        kernels.extend(read_nvidia_kernels(program)?);
    }
    if let Some(fat_binary) = read_section(".hip_fatbin")? {
        let bundle = directory.path().join("bundle");
        fs_err::write(&bundle, fat_binary)?;
        let run_bundler = |arguments: &[&str]| {
            let mut command = Command::new("clang-offload-bundler-22");
            run_tool(command.args(arguments).args(["-type=o", "-input"]).arg(&bundle))
        };
        for id in run_bundler(&["-list"])?.lines().filter(|id| id.starts_with("hip")) {
            run_bundler(&["-unbundle", &format!("-targets={id}"), &format!("-output={}", image.display())])?;
            kernels.extend(read_amd_kernels(&image, id.rsplit_once("--").map_or(id, |(_, target)| target))?);
        }
    }
    for embedded in container::read(read_section(container::SECTION)?.unwrap_or_default())? {
        fs_err::write(&image, embedded.data)?;
        match embedded.triple.split('-').next() {
            Some("amdgcn") => kernels.extend(read_amd_kernels(&image, embedded.architecture)?),
            Some("nvptx64") => kernels.extend(read_nvidia_kernels(&image)?),
            _ => {}
        }
    }
    Ok(kernels)
}

fn read_amd_kernels(image: &Path, architecture: &str) -> Result<Kernels> {
    let mut kernels = Kernels::new();
    let notes = run_tool(Command::new("llvm-readelf-22").arg("--notes").arg(image))?;
    for entry in notes.split("\n  - .").skip(1) {
        let get_field = |name: &str| {
            let (_, rest) = entry.split_once(&format!("\n    .{name}:"))?;
            Some(rest.split_whitespace().next()?.trim_matches('\''))
        };
        let parse_field = |name| {
            get_field(name).map_or(Ok(0), str::parse::<u64>).with_context(|| format!("malformed .{name}"))
        };
        let registers = parse_field("vgpr_count")?;
        let scratch = parse_field("private_segment_fixed_size")?;
        let shared_memory = parse_field("group_segment_fixed_size")?;
        let occupancy = (512 / registers.max(1).next_multiple_of(8)).min(8);
        let kernel = Kernel { instructions: Vec::new(), registers, scratch, shared_memory, occupancy };
        let name = get_field("name").context("missing kernel name")?;
        kernels.insert((architecture.to_owned(), name.to_owned()), kernel);
    }

    // Padding after a kernel would decode as instructions, so each kernel ends at its symbol's end address.
    let data = fs_err::read(image)?;
    let end_addresses: BTreeMap<_, _> = Elf::parse(&data)?
        .symbols()?
        .iter()
        .map(|symbol| (symbol.name, symbol.value + symbol.size))
        .collect();
    for function in run_tool(Command::new("llvm-objdump-22").arg("-d").arg(image))?.split("\n\n") {
        let Some((_, rest)) = function.split_once(" <") else { continue };
        let Some((name, body)) = rest.split_once(">:\n") else { continue };
        let Some(kernel) = kernels.get_mut(&(architecture.to_owned(), name.to_owned())) else { continue };
        let mut pending_halves = 0;
        for (instruction, encoding) in body.lines().filter_map(|line| line.split_once("// ")) {
            let address = u64::from_str_radix(encoding.split(':').next().unwrap_or_default(), 16)?;
            if address >= end_addresses[name.as_bytes()] {
                break;
            }
            // An address is the program counter plus a literal, added in two halves.
            let mut instruction = instruction.trim();
            if instruction.starts_with("s_getpc") {
                pending_halves += 2;
            } else if instruction.starts_with("s_add") && pending_halves > 0 {
                pending_halves -= 1;
                instruction = instruction.rsplit_once(',').map_or(instruction, |(prefix, _)| prefix);
            }
            kernel.instructions.push(instruction.to_owned());
        }
    }
    Ok(kernels)
}

fn read_nvidia_kernels(file: &Path) -> Result<Kernels> {
    static ADDRESS: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"c\[0x[34]\]\[[^\]]*\]").unwrap());
    static SHARED_OFFSET: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(MOV U?R\d+), (0x[0-9a-f]{1,4}|U?RZ)$|\+?0x[0-9a-f]+\]").unwrap());
    let usage =
        Regex::new(r"arch = (\w+)|Function (\S+):\n +REG:(\d+) STACK:(\w+) SHARED:(\d+).* CONSTANT\[0\]")?;
    let code = Regex::new(r"code for (\w+)|Function : (\S+)|/\*[0-9a-f]{4,}\*/\s+(.*?) ?;")?;
    let tools = get_toolchain_directory("cuda/bin");
    let dump = |option| {
        run_tool(Command::new(tools.join("cuobjdump")).arg(option).arg(file).env("NVDISASM_PATH", &tools))
    };

    let listing = dump("-sass")?;
    let first_target = code.captures(&listing).and_then(|captures| captures.get(1));
    let mut architecture = first_target.map_or("", |name| name.as_str()).to_owned();
    let mut kernels = Kernels::new();
    for captures in usage.captures_iter(&dump("-res-usage")?) {
        if let Some(name) = captures.get(1) {
            name.as_str().clone_into(&mut architecture);
            continue;
        }
        // `cuobjdump` prints a non-numeric stack size if it cannot determine one.
        let [registers, scratch, shared_memory] =
            [3, 4, 5].map(|group| captures[group].parse().unwrap_or(u64::MAX));
        let occupancy = (2048 / registers.max(1).next_multiple_of(8)).min(64);
        let kernel = Kernel { instructions: Vec::new(), registers, scratch, shared_memory, occupancy };
        kernels.insert((architecture.clone(), captures[2].to_owned()), kernel);
    }
    let mut name = "";
    for captures in code.captures_iter(&listing) {
        match [1, 2, 3].map(|group| captures.get(group).map(|text| text.as_str())) {
            [Some(target), ..] => target.clone_into(&mut architecture),
            [_, Some(function), _] => name = function,
            [.., instruction] => {
                let Some(kernel) = kernels.get_mut(&(architecture.clone(), name.into())) else { continue };
                kernel.instructions.push(ADDRESS.replace_all(instruction.unwrap_or(""), "constant").into());
            }
        }
    }
    // `nvlink` writes the offsets of shared variables into the instructions, as small immediates.
    let is_shared_access = |instruction: &String| instruction.contains("LDS") || instruction.contains("STS");
    for kernel in kernels.values_mut().filter(|kernel| kernel.instructions.iter().any(is_shared_access)) {
        for instruction in &mut kernel.instructions {
            if instruction.contains("MOV") || is_shared_access(instruction) {
                *instruction = SHARED_OFFSET.replace_all(instruction, "$1").replace(']', "");
            }
        }
    }
    Ok(kernels)
}

fn run_tool(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}
