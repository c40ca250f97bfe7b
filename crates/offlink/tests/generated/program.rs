//! A random C++ program that compiles as OpenMP, HIP and CUDA.

use itertools::Itertools;
use rand::RngExt;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;

pub const FILE_COUNT: usize = 3;
const FUNCTION_COUNT: usize = 9;
const KERNEL_COUNT: usize = 12;
const LAUNCH_COUNT: usize = 16;

/// Each file has its own copy of what is `static` or in the unnamed namespace, and shares the rest.
pub const HEADER: &str = r#"
#ifdef _OPENMP
#define DEVICE
#define CONSTANT const
#define LAUNCHER(name, body) unsigned name(unsigned v) { _Pragma("omp target map(v)") { body } return v; }
#else
#include "gpu.h"
#define DEVICE __device__
#define CONSTANT // The stock nvlink rejects a declaration and a definition in different memory spaces.
#define LAUNCHER(name, body) unsigned name(unsigned v) { name##_kernel<<<1, 1>>>(&v); return v; }
#endif
#include "costly.h"
#define NOINLINE __attribute__((noinline))
typedef unsigned (*Function)(unsigned);
#pragma omp declare target
extern DEVICE unsigned shared[3];
extern DEVICE Function stored;
extern DEVICE unsigned *CONSTANT pointers[2];
static DEVICE unsigned local = 1;
static DEVICE const char *cursor;
static constexpr const char *names = "none\0some";
DEVICE inline unsigned &counter() { static unsigned count; return count; }
DEVICE inline unsigned read_prime(unsigned v) { static const unsigned primes[] = {2, 3, 5, 7, 11}; return primes[v % 5]; }
DEVICE inline unsigned triple(unsigned v) { return 3 * v; }
template <int N> DEVICE NOINLINE unsigned mix(unsigned v) { static unsigned last; return last = last * N + v; }
struct Sink { unsigned last = 0; DEVICE virtual void put(unsigned) = 0; };
DEVICE static unsigned &errors() { static unsigned count; return count; }
namespace { struct Counter : Sink { DEVICE void put(unsigned v) override { PADDING last = v; errors()++; } }; }
DEVICE static Sink &sink() { static Counter counter; return counter; }
DEVICE void report(Sink &, unsigned);
extern "C" DEVICE unsigned hook(unsigned);
extern "C" DEVICE unsigned default_hook(unsigned);
struct Seeded { unsigned value; Seeded() : value(shared[0] + 41) {} };
extern Seeded seeded;
#pragma omp end declare target
"#;

pub const FILE_STATICS: [&str; 5] = ["variable local", "cursor", "errors()", "sink()", "anonymous namespace"];

/// `inner_library` is in a library that only another library needs.
pub const LIBRARIES: [(&str, &str); 2] = [
    ("inner", "unsigned callback(unsigned); unsigned inner_library(unsigned v) { return callback(v); }"),
    (
        "outer",
        "unsigned inner_library(unsigned); unsigned outer_library(unsigned v) { return inner_library(v); }",
    ),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Language {
    OpenMp,
    Hip,
    Cuda,
}

/// What device code may do. A program has some of these, since together they would put all kernels in one unit.
#[derive(Clone, Copy, PartialEq)]
enum Feature {
    GlobalState,
    StaticState,
    Literals,
    FunctionPointers,
    VirtualCalls,
    WeakOverride,
    Alias,
    Constructor,
    /// Functions are costly enough to be units of their own.
    CostlyFunctions,
}

/// How the host reaches a kernel.
#[derive(Clone, Copy, PartialEq)]
enum Route {
    Direct,
    /// It is static, and a function returns its address from a `switch`.
    Switch,
    Table,
    /// Through a symbol that a linker script or `--defsym` assigns.
    Script,
    Defsym,
    /// From a shared library that the link does not name.
    Callback,
    /// Through `dlsym`, with an abbreviated option that exports it.
    Export,
}

pub struct Program {
    language: Language,
    features: Vec<Feature>,
    /// A function calls only those before it. Function or kernel `n` is in file `n % FILE_COUNT`.
    functions: Vec<String>,
    kernels: Vec<String>,
    routes: Vec<Route>,
    launches: Vec<usize>,
    blank_line_counts: [usize; FILE_COUNT],
}

impl Program {
    pub fn generate(rng: &mut SmallRng, language: Language) -> Self {
        use Feature::*;
        let is_cpu = language == Language::OpenMp;
        let probabilities = [
            (GlobalState, 0.7),
            (StaticState, 0.7),
            (Literals, 0.5),
            (FunctionPointers, 0.3),
            (VirtualCalls, 0.5),
            (WeakOverride, 0.3),
            (Alias, if language == Language::Cuda { 0.0 } else { 0.25 }),
            (Constructor, if is_cpu { 0.15 } else { 0.0 }),
            (CostlyFunctions, 0.5),
        ];
        let features = probabilities.into_iter().filter(|&(_, probability)| rng.random_bool(probability));
        let features = features.map(|(feature, _)| feature).collect();
        let mut routes = (0..KERNEL_COUNT)
            .map(|_| *[Route::Direct, Route::Switch, Route::Switch, Route::Table].choose(rng).unwrap())
            .collect_vec();
        let unusual =
            [[Route::Script, Route::Defsym].repeat(4), vec![Route::Callback, Route::Export]].concat();
        routes[0] = unusual.get(rng.random_range(0..4 * unusual.len())).copied().unwrap_or(Route::Direct);
        let mut program = Self {
            language,
            features,
            functions: vec![String::new(); FUNCTION_COUNT],
            kernels: vec![String::new(); KERNEL_COUNT],
            routes,
            // Some kernels are never launched, and some many times.
            launches: (0..LAUNCH_COUNT).map(|_| rng.random_range(0..KERNEL_COUNT)).chain([0]).collect(),
            blank_line_counts: [0; FILE_COUNT],
        };
        (0..FILE_COUNT).for_each(|file| program.rewrite_file(rng, file, 1.0));
        program
    }

    /// Replaces each function and kernel of `file` with the given probability, and moves its lines.
    pub fn rewrite_file(&mut self, rng: &mut SmallRng, file: usize, probability: f64) {
        for index in (file..KERNEL_COUNT).step_by(FILE_COUNT) {
            if rng.random_bool(probability) {
                self.kernels[index] = self.generate_body(rng, FUNCTION_COUNT);
            }
            if index < FUNCTION_COUNT && rng.random_bool(probability) {
                self.functions[index] = self.generate_body(rng, index);
            }
        }
        self.blank_line_counts[file] += rng.random_range(0..2);
    }

    /// It may call the first `callee_count` functions.
    fn generate_body(&self, rng: &mut SmallRng, callee_count: usize) -> String {
        let is_kernel = callee_count == FUNCTION_COUNT;
        let generate_statement = |_| {
            let (number, callee) = (rng.random_range(2..5), rng.random_range(0..callee_count.max(1)));
            let mut choices = vec![format!("v = v * {number} + \"text {callee}\"[v % 6] + read_prime(v);")];
            choices.extend(
                (callee_count > 0).then(|| vec![format!("v = f{callee}(v);"); 2]).into_iter().flatten(),
            );
            for feature in &self.features {
                choices.extend(match feature {
                    Feature::GlobalState => vec![
                        format!("v += shared[{number} - 2]++ + ++*pointers[v % 2];"),
                        format!("v += mix<{number}>(counter() += v);"),
                    ],
                    Feature::StaticState => vec![
                        format!("v ^= local = local * {number} + v;"),
                        format!("{{ static unsigned own = {number}; v += own *= 3; }}"),
                    ],
                    Feature::Literals => vec![
                        format!("cursor = names + {number};"),
                        "v += cursor ? cursor - names : 9;".to_owned(),
                    ],
                    Feature::FunctionPointers if is_kernel => {
                        let function = if number == 2 { "triple".to_owned() } else { format!("f{callee}") };
                        vec![
                            format!("v += stored == {function}; stored = {function};"),
                            "if (stored) v = stored(v);".to_owned(),
                        ]
                    }
                    Feature::VirtualCalls if is_kernel => ["report(sink(), v);", "v += errors();"]
                        .repeat(2)
                        .into_iter()
                        .map(str::to_owned)
                        .collect(),
                    Feature::WeakOverride => vec!["v = hook(v);".to_owned()],
                    Feature::Alias => vec!["v = default_hook(v);".to_owned()],
                    Feature::Constructor => vec!["v += seeded.value++;".to_owned()],
                    Feature::FunctionPointers | Feature::VirtualCalls | Feature::CostlyFunctions => {
                        Vec::new()
                    }
                });
            }
            choices.choose(rng).unwrap().clone()
        };
        (0..2).map(generate_statement).join(" ")
    }

    pub fn linker_options(&self) -> &'static str {
        match self.routes[0] {
            Route::Script => "-Wl,aliases.ld",
            Route::Defsym => "-Wl,--defsym=assigned=k0",
            Route::Callback => "-fuse-ld=bfd -L$LIBRARIES -louter -Wl,-rpath,$LIBRARIES",
            Route::Export => "-fuse-ld=bfd -Wl,--export-dyn",
            _ => "",
        }
    }

    pub fn launch_count(&self) -> usize {
        self.launches.len()
    }

    pub fn format_file(&self, file: usize) -> String {
        let parts = [
            self.format_device_code(file),
            self.format_kernels(file),
            if file == 0 { self.format_main() } else { String::new() },
        ];
        let padding = if self.features.contains(&Feature::CostlyFunctions) { "COSTLY COSTLY" } else { "" };
        format!(
            "#define PADDING {padding}\n#include \"common.h\"\n{}{}",
            "\n".repeat(self.blank_line_counts[file]),
            parts.concat()
        )
    }

    fn format_device_code(&self, file: usize) -> String {
        let mut lines =
            (0..FUNCTION_COUNT).map(|index| format!("DEVICE unsigned f{index}(unsigned);")).collect_vec();
        for (index, body) in self.functions.iter().enumerate().skip(file).step_by(FILE_COUNT) {
            let attribute = if index % 2 == 0 { "NOINLINE" } else { "" };
            lines.push(format!(
                "DEVICE {attribute} unsigned f{index}(unsigned v) {{ PADDING {body} return v; }}"
            ));
        }
        let has = |feature| self.features.contains(&feature);
        let definitions = [
            (
                0,
                true,
                "DEVICE unsigned shared[3]; DEVICE Function stored; DEVICE unsigned *CONSTANT pointers[2] = {&shared[1], &local};",
            ),
            (0, has(Feature::Constructor), "Seeded seeded;"),
            (
                0,
                has(Feature::WeakOverride),
                "extern \"C\" DEVICE unsigned hook(unsigned v) { return v + 2; }",
            ),
            (
                1,
                true,
                "extern \"C\" DEVICE __attribute__((weak)) unsigned hook(unsigned v) { return v + 1; }",
            ),
            (
                1,
                has(Feature::Alias),
                "extern \"C\" DEVICE unsigned default_hook(unsigned) __attribute__((alias(\"hook\")));",
            ),
            (2, true, "DEVICE NOINLINE void report(Sink &sink, unsigned v) { sink.put(v); }"),
        ];
        let own = definitions.into_iter().filter(|&(owner, is_used, _)| owner == file && is_used);
        lines.extend(own.map(|(_, _, definition)| definition.to_owned()));
        format!("#pragma omp declare target\n{}\n#pragma omp end declare target\n", lines.join("\n"))
    }

    fn format_kernels(&self, file: usize) -> String {
        let own = || (file..KERNEL_COUNT).step_by(FILE_COUNT);
        let is_gpu = self.language != Language::OpenMp;
        let mut lines = Vec::new();
        for index in own() {
            let (body, is_static) = (&self.kernels[index], self.routes[index] == Route::Switch);
            let linkage = if is_static { "static" } else { "extern \"C\"" };
            lines.extend(is_gpu.then(|| format!("{linkage} __global__ void k{index}_kernel(unsigned *p) {{ unsigned v = *p; {body} *p = v; }}")));
            lines.push(format!("{linkage} LAUNCHER(k{index}, {body})"));
        }
        let with = |route| own().filter(move |&index| self.routes[index] == route);
        // On a GPU the switch returns the kernels' own handles. Dense cases make it a table of offsets.
        let (result, suffix, launch) = match is_gpu {
            true => ("void (*)(unsigned *)", "_kernel", "choose(index)<<<1, 1>>>(&v); return v;"),
            false => ("Function", "", "return choose(index)(v);"),
        };
        let targets = with(Route::Switch).collect_vec();
        let cases = targets
            .iter()
            .cycle()
            .take(5)
            .enumerate()
            .map(|(case, index)| format!("case {case}: return k{index}{suffix};"));
        lines.push(format!("NOINLINE static auto choose(int index) -> {result} {{ switch (index) {{ {} }} return nullptr; }}", cases.format(" ")));
        lines.push(format!("unsigned switch{file}(int index, unsigned v) {{ {launch} }}"));
        lines.push(format!(
            "Function table{file}[] = {{ {} nullptr }};",
            with(Route::Table).map(|index| format!("k{index},")).join(" ")
        ));
        lines.join("\n") + "\n"
    }

    fn format_main(&self) -> String {
        let format_launch = |&index: &usize| {
            let (file, route) = (index % FILE_COUNT, self.routes[index]);
            let position =
                (file..index).step_by(FILE_COUNT).filter(|&earlier| self.routes[earlier] == route).count();
            let call = match route {
                Route::Direct => format!("k{index}(v)"),
                Route::Switch => format!("switch{file}({position} * one, v)"),
                Route::Table => format!("table{file}[{position}](v)"),
                Route::Script | Route::Defsym => "assigned(v)".to_owned(),
                Route::Callback => "outer_library(v)".to_owned(),
                Route::Export => "((Function)dlsym(nullptr, \"k0\"))(v)".to_owned(),
            };
            format!("printf(\"%u\\n\", v = {call});")
        };
        let direct = (0..KERNEL_COUNT).filter(|&index| self.routes[index] == Route::Direct);
        let callback = "extern \"C\" unsigned callback(unsigned v) { return k0(v); }";
        format!(
            "extern \"C\" {{ int printf(const char *, ...); void *dlsym(void *, const char *);\n\
             unsigned {}assigned(unsigned), outer_library(unsigned); }}\n{}\n\
             unsigned switch1(int, unsigned), switch2(int, unsigned); extern Function table1[], table2[];\n\
             int main(int one, char **) {{ unsigned v = 1;\n{}\n}}\n",
            direct.map(|index| format!("k{index}(unsigned), ")).join(""),
            if self.routes[0] == Route::Callback { callback } else { "" },
            self.launches.iter().map(format_launch).join("\n")
        )
    }
}
