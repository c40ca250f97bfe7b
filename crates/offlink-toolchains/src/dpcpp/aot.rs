//! What Intel's ahead-of-time compilers read. `opencl-aot` and `ocloc` are front ends, and the compilers that they load
//! are installed, upgraded and configured separately.

use std::env;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use itertools::Itertools;
use offlink_core::Dependencies;
use offlink_jobs::process::Command;

struct Compiler {
    /// The name prefix of its main library.
    library: &'static str,
    /// Name prefixes of the other files that it reads from that library's directory.
    neighbors: &'static [&'static str],
    variable_prefixes: &'static [&'static str],
}

const CPU_COMPILER: Compiler = Compiler {
    library: "libintelocl.",
    neighbors: &["cl.cfg", "clbltfn", "cllibrary", "libcommon_clang.", "libocl_svml_", "libtbb"],
    variable_prefixes: &["CL_", "DISABLE_INFER_AS", "OCLBACKEND_", "OPENCL_LAYER", "OPENCL_PROGRAM_"],
};

const GPU_COMPILER: Compiler = Compiler {
    library: "libigc.",
    neighbors: &["libocloc.", "libiga", "libigdfcl.", "libopencl-clang"],
    variable_prefixes: &["IGC_", "NEO", "OCLOC_"],
};

pub fn find_dependencies(tool: &Command) -> Dependencies {
    let compiler = match tool.tool_name() {
        "opencl-aot" => &CPU_COMPILER,
        "ocloc" => &GPU_COMPILER,
        _ => return Dependencies::default(),
    };
    let has_prefix =
        |path: &Path, prefix| path.file_name().unwrap_or_default().as_bytes().starts_with_str(prefix);
    let search_path = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let beside =
        ["../lib", "../lib64", "../lib/x86_64-linux-gnu"].map(|name| tool.program.with_file_name(name));
    let directories = env::split_paths(&search_path).chain(beside).chain(["/usr/local/lib".into()]);
    let candidates = directories.flat_map(list_files).chain(list_opencl_drivers(&tool.program));
    let libraries = candidates.filter(|path| has_prefix(path, compiler.library));
    let libraries = libraries.flat_map(|path| path.canonicalize()).sorted().dedup().collect_vec();
    let neighbors = libraries.iter().filter_map(|library| library.parent()).dedup().flat_map(list_files);
    let neighbors = neighbors.filter(|path| compiler.neighbors.iter().any(|prefix| has_prefix(path, prefix)));
    Dependencies {
        files: neighbors.filter(|path| path.is_file()).collect(),
        is_incomplete: libraries.is_empty(),
        programs: libraries,
        variable_prefixes: compiler.variable_prefixes,
        // Without `-march`, it compiles for the processor that it runs on.
        depends_on_host_cpu: compiler.library == CPU_COMPILER.library,
        writes_files: false,
    }
}

/// The libraries that OpenCL's loader is told of.
fn list_opencl_drivers(program: &Path) -> Vec<PathBuf> {
    let configured = ["OCL_ICD_VENDORS", "OPENCL_VENDOR_PATH"].into_iter().filter_map(env::var_os);
    let defaults = [program.with_file_name("../etc/OpenCL/vendors"), "/etc/OpenCL/vendors".into()];
    let locations = configured.map(PathBuf::from).chain(defaults);
    let mut drivers = env::var_os("OCL_ICD_FILENAMES").iter().flat_map(env::split_paths).collect_vec();
    for path in locations.flat_map(|location| list_files(&location).into_iter().chain([location])) {
        let text = path.extension().filter(|suffix| *suffix == "icd").and_then(|_| std::fs::read(&path).ok());
        drivers.push(text.map_or(path, |text| OsStr::from_bytes(text.trim_ascii()).into()));
    }
    drivers
}

fn list_files(directory: impl AsRef<Path>) -> Vec<PathBuf> {
    std::fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path()).sorted().collect()
}
