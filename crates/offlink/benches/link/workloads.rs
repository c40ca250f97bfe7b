//! The libraries that the benchmark links, and how each is compiled.
//!
//! Every file of a library has three functions, `part<file>_0` to `part<file>_2`, each of which
//! launches a third of its kernels. The text `EDIT` is a constant in one kernel of the first.

use itertools::Itertools;
use offlink_testing::{get_repository_root, get_toolchain_directory};
use rand::SeedableRng;
use rand::rngs::SmallRng;

use crate::arithmetic::generate_arithmetic;
use crate::call_graphs;

pub const PART_COUNT: usize = 3;

/// The programs are not run, so no GPU runtime is linked.
pub const WITHOUT_RUNTIME: &str = "-Wl,--unresolved-symbols=ignore-all";

pub struct Workload {
    pub name: String,
    pub files: Vec<String>,
    pub compile: String,
    pub link: String,
    /// Whether to measure ThinLTO with a cache too, which is the stock toolchain's fastest configuration.
    pub has_thin_lto: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    CudaOrHip,
    OpenMp,
    Sycl,
}

const SYCL_LAUNCH: &str = "sycl::queue().parallel_for(sycl::nd_range<1>(n, 256), [=](sycl::nd_item<1> item)";
const OPENMP_PRAGMA: &str = "#pragma omp target teams distribute parallel for is_device_ptr(p)";
const DEVICE_LIBRARIES: &str = "rocm-device-libs/lib/amdgcn/bitcode";

impl Workload {
    fn new(name: &str, files: Vec<String>, compile: &str, link: &str) -> Self {
        let has_thin_lto = ["hip", "rocprim"].contains(&name);
        Self {
            name: name.to_owned(),
            files,
            compile: compile.to_owned(),
            link: link.to_owned(),
            has_thin_lto,
        }
    }
}

fn format_toolchain_path(name: &str) -> String {
    get_toolchain_directory(name).display().to_string()
}

/// Returns the compile command and the link command.
pub fn format_hip_commands(architectures: &str) -> [String; 2] {
    let common =
        format!("clang++-22 -O3 -fgpu-rdc --offload-new-driver --offload-arch={architectures} -nogpulib");
    let header = get_repository_root().join("tests/support/gpu.h");
    [
        format!("{common} -x hip -nogpuinc -fPIC -w -include {} -c", header.display()),
        format!("{common} --hip-link -no-hip-rt -Qunused-arguments {WITHOUT_RUNTIME}"),
    ]
}

pub fn format_openmp_command(architecture: &str) -> String {
    let [cuda, device_libraries, openmp] =
        ["cuda", DEVICE_LIBRARIES, "openmp19/usr/lib/llvm-19/lib"].map(format_toolchain_path);
    format!(
        "clang++-19 -O3 -fopenmp -foffload-lto --offload-arch={architecture} -Qunused-arguments -w -L{openmp} \
         --libomptarget-nvptx-bc-path={openmp} --cuda-path={cuda}/targets/x86_64-linux --rocm-device-lib-path={device_libraries}"
    )
}

pub fn list_clang_workloads() -> Vec<Workload> {
    let [cuda, rocm, device_libraries] = ["cuda", "hip/usr", DEVICE_LIBRARIES].map(format_toolchain_path);
    let headers = get_repository_root().join("crates/offlink/benches/link").display().to_string();
    let bare =
        format!("-nogpuinc -nogpulib -include {}/tests/support/gpu.h", get_repository_root().display());
    let hip = "clang++-22 -O3 -fgpu-rdc --offload-arch=gfx90a";
    let (hip_link, new_driver) = ("--hip-link -no-hip-rt -nogpulib", format!("{hip} --offload-new-driver"));
    let nvidia = format!(
        "clang++-22 -O3 -fgpu-rdc --offload-new-driver -foffload-lto --offload-arch=sm_90 -x cuda --cuda-path={cuda}/targets/x86_64-linux"
    );
    let nvidia_link = format!("clang++-22 -O3 --offload-link --cuda-path={cuda}");
    let create_hip = |name, files, options: &str| {
        Workload::new(
            name,
            files,
            &format!("{new_driver} -x hip {options}"),
            &format!("{new_driver} {hip_link}"),
        )
    };
    let create_cuda =
        |name, files, options: &str| Workload::new(name, files, &format!("{nvidia} {options}"), &nvidia_link);
    let rocprim = format!(
        "--rocm-path={rocm} --hip-version=5.2.0 --rocm-device-lib-path={device_libraries} -I{rocm}/include \
         -D__HIP_PLATFORM_AMD__ -include {headers}/hip-compatibility.h -include {headers}/rocprim.h"
    );
    let generate_kernels =
        |files, kernels, statements| generate_sources(Language::CudaOrHip, files, kernels, statements);
    let (sources, debug) = (generate_kernels(24, 30, 14), format!("{bare} -g"));
    vec![
        create_hip("hip", sources.clone(), &bare),
        create_cuda("cuda", sources.clone(), &bare),
        Workload::new(
            "hip-bundle-driver",
            sources.clone(),
            &format!("{hip} -x hip {bare}"),
            &format!("{hip} {hip_link}"),
        ),
        create_hip("rocprim", generate_algorithms(), &rocprim),
        create_cuda("thrust", generate_algorithms(), &format!("-include {headers}/thrust.h")),
        create_hip("hip-debug", sources.clone(), &debug),
        create_cuda("cuda-debug", sources, &debug),
        create_hip("hip-one-file", generate_kernels(1, 300, 14), &bare),
        create_hip("hip-one-kernel", generate_kernels(1, 1, 2500), &bare),
        create_cuda("cuda-one-kernel", generate_kernels(1, 1, 2500), &bare),
        create_hip("hip-scale-1x", generate_kernels(10, 30, 4), &bare),
        create_hip("hip-scale-10x", generate_kernels(100, 30, 4), &bare),
        create_cuda("cuda-scale-1x", generate_kernels(10, 30, 4), &bare),
        create_cuda("cuda-scale-10x", generate_kernels(100, 30, 4), &bare),
    ]
}

/// HIP and CUDA take their commands from the workloads above. `kernels` and `without-libllvm` take the sources too.
pub fn list_call_graph_workloads() -> Vec<Workload> {
    let shapes = [
        ("shared-callee", call_graphs::generate_shared_callee(10)),
        ("shared-callee-10x", call_graphs::generate_shared_callee(100)),
        ("function-table", call_graphs::generate_function_table()),
        ("call-chain", call_graphs::generate_call_chain()),
        ("class-hierarchy", call_graphs::generate_class_hierarchy()),
    ];
    let mut workloads = Vec::new();
    let bases = list_clang_workloads().into_iter().filter(|base| ["hip", "cuda"].contains(&&*base.name));
    for Workload { name, files, compile, link, .. } in bases {
        let variants = shapes.iter().cloned().chain([("kernels", files.clone()), ("without-libllvm", files)]);
        let create = |(variant, files)| Workload::new(&format!("{name}-{variant}"), files, &compile, &link);
        workloads.extend(variants.map(create));
    }
    for (name, architecture) in [("openmp-amdgpu-kernels", "gfx90a"), ("openmp-nvptx-kernels", "sm_90")] {
        let command = format_openmp_command(architecture);
        workloads.push(Workload::new(
            name,
            generate_sources(Language::OpenMp, 12, 12, 14),
            &command,
            &command,
        ));
    }
    workloads
}

/// rocPRIM and Thrust, as they are usually built and with relocatable device code.
pub fn list_rebuild_workloads() -> Vec<Workload> {
    let bases =
        list_clang_workloads().into_iter().filter(|base| ["rocprim", "thrust"].contains(&&*base.name));
    let create_both = |Workload { name, files, compile, link, .. }| {
        let plain = compile
            .replace(" -fgpu-rdc", "")
            .replace(" --offload-new-driver", "")
            .replace(" -foffload-lto", "");
        [
            Workload::new(&format!("rebuild-{name}"), files.clone(), &plain, "clang++-22"),
            Workload::new(&format!("rebuild-{name}-rdc"), files, &compile, &link),
        ]
    };
    bases.flat_map(create_both).collect()
}

pub fn list_sycl_workloads() -> Vec<Workload> {
    let create_workload = |name, file_count, kernel_count, options: &str| {
        let icpx = format!("{} -fsycl -O2 {options}", format_toolchain_path("sycl/bin/icpx"));
        Workload::new(name, generate_sources(Language::Sycl, file_count, kernel_count, 14), &icpx, &icpx)
    };
    // The packaged `ocloc` aborts on the work-item functions of DPC++ 2025, and so gets kernels of one work-item.
    let mut intel_gpu = create_workload("sycl-intel-gpu", 6, 10, "-fsycl-targets=intel_gpu_skl");
    for text in &mut intel_gpu.files {
        *text =
            text.replace(SYCL_LAUNCH, "sycl::queue().single_task([=]").replace("item.get_global_id(0)", "n");
    }
    vec![
        create_workload("sycl", 24, 60, ""),
        create_workload("sycl-debug", 24, 30, "-g"),
        create_workload("sycl-ahead-of-time", 12, 20, "-fsycl-targets=spir64_x86_64"),
        intel_gpu,
        create_workload("sycl-debug-100-files", 100, 30, "-g"),
    ]
}

pub fn list_nvcc_workloads() -> Vec<Workload> {
    let nvcc = format!("{} -O3 -arch=sm_90 -dlto", format_toolchain_path("cuda13/bin/nvcc"));
    let compile = format!("{nvcc} -x cu -rdc=true -DTHREAD=threadIdx.x");
    // Kernels that use constant memory would be one group.
    let create_workload = |name, files: Vec<String>| {
        let files = files.iter().map(|text| text.replace("__constant__", "__device__")).collect();
        Workload::new(name, files, &compile, &format!("{nvcc} -dlink"))
    };
    vec![
        create_workload("nvcc", generate_sources(Language::CudaOrHip, 16, 18, 14)),
        create_workload("nvcc-cross-calls", call_graphs::generate_cross_calls(false)),
        create_workload("nvcc-shared-variables", call_graphs::generate_cross_calls(true)),
    ]
}

pub fn list_gcc_workloads() -> Vec<Workload> {
    let create_workload = |name, file_count, target: &str| {
        let gcc = format!("g++ -O3 -fopenmp -foffload={target}");
        Workload::new(name, generate_sources(Language::OpenMp, file_count, 8, 14), &gcc, &gcc)
    };
    let amdgcn = "amdgcn-amdhsa -foffload-options=-march=gfx906";
    vec![
        create_workload("gcc-amdgcn", 24, amdgcn),
        create_workload("gcc-nvptx", 24, "nvptx-none"),
        create_workload("gcc-amdgcn-100-files", 100, amdgcn),
        create_workload("gcc-nvptx-100-files", 100, "nvptx-none"),
    ]
}

fn generate_algorithms() -> Vec<String> {
    let types = ["int", "float", "double", "long", "unsigned", "short", "unsigned long", "unsigned char"];
    let generate_file = |(file, element_type)| {
        let mut text = format!("using T = {element_type};\n__global__ void visible{file}() {{}}\n");
        let edited = "apply(p, p, n, [] __host__ __device__(T v) { return T(v * EDIT); });";
        for (part, group) in ["first_group", "second_group", "third_group"].into_iter().enumerate() {
            let launches =
                if part == 0 { format!("visible{file}<<<1, 1>>>(); {edited}") } else { String::new() };
            let body = format!("T *p = (T *)data; {group}(p, p + n, n, data, n); {launches}");
            text += &format!("void part{file}_{part}(void *data, int n) {{ {body} }}\n");
        }
        text
    };
    types.into_iter().enumerate().map(generate_file).collect()
}

/// Stencil kernels of random arithmetic. As in a real library, each file also instantiates a few
/// templates that the others do, and uses a function and a constant table of the first.
pub fn generate_sources(
    language: Language,
    file_count: usize,
    kernel_count: usize,
    statement_count: usize,
) -> Vec<String> {
    let generate_file = |file: usize| {
        let mut rng = SmallRng::seed_from_u64(file as u64);
        let (device, table) =
            if language == Language::CudaOrHip { ("__device__", "__constant__") } else { ("", "") };
        let mut text = format!("extern {table} double weights[64];\n{device} double limit(double);\n");
        if file == 0 {
            text += &format!("{table} double weights[64];\n");
            text += &format!("{device} double limit(double v) {{ return v > 9 ? 9 : v; }}\n");
        }
        if language == Language::OpenMp {
            text = format!("#pragma omp declare target\n{text}#pragma omp end declare target\n");
        }
        // No reference crosses files, so that `-fno-sycl-rdc` can be measured too.
        if language == Language::Sycl {
            text = format!(
                "#include <sycl/sycl.hpp>\nconstexpr double weights[64] = {{{}}};\n\
                 inline double limit(double v) {{ return v > 9 ? 9 : v; }}\n",
                (2..66).format(", ")
            );
        }
        let mut launches = vec![String::new(); PART_COUNT];
        for kernel in 0..kernel_count {
            let is_shared = kernel % 10 == 9;
            let body = match is_shared {
                true => {
                    generate_arithmetic(&mut SmallRng::seed_from_u64(1000 + kernel as u64), statement_count)
                }
                false => generate_arithmetic(&mut rng, statement_count),
            };
            let name = if is_shared { format!("common{kernel}") } else { format!("kernel{file}_{kernel}") };
            let scale = if kernel == 0 { "EDIT" } else { "2" };
            let body = format!("double a = p[i], b = p[i + n], c = {scale};\n{body}p[i] = limit(a) + b * c;");
            let (qualifier, body) = match language {
                Language::CudaOrHip => {
                    ("__global__ ", format!(" for (int i = THREAD; i < n; i += 256) {{ {body} }}"))
                }
                Language::Sycl => {
                    ("", format!(" {SYCL_LAUNCH} {{ int i = item.get_global_id(0); {body} }});"))
                }
                Language::OpenMp => {
                    ("", format!("\n{OPENMP_PRAGMA}\nfor (int i = 0; i < n; i++) {{ {body} }}"))
                }
            };
            text += &format!("template <int> {qualifier}void {name}(double *p, int n) {{{body} }}\n");
            let configuration = if language == Language::CudaOrHip { "<<<1, 256>>>" } else { "" };
            launches[kernel % PART_COUNT] += &format!("{name}<0>{configuration}((double *)p, n); ");
        }
        for (part, launches) in launches.iter().enumerate() {
            text += &format!("void part{file}_{part}(void *p, int n) {{ {launches}}}\n");
        }
        text
    };
    (0..file_count).map(generate_file).collect()
}
