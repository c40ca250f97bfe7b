//! Programs whose cost is in functions that kernels call, and not in the kernels.
//!
//! They have the form of the libraries in `workloads`. The text `EDIT` is a constant in one function of the first file.

use itertools::Itertools;
use rand::SeedableRng;
use rand::rngs::SmallRng;

use crate::arithmetic::generate_arithmetic;

const PARAMETERS: &str = "double *p, int i, int n, double a";
const NOINLINE: &str = "__device__ __attribute__((noinline))";

fn generate_body(seed: usize, statement_count: usize) -> String {
    let arithmetic = generate_arithmetic(&mut SmallRng::seed_from_u64(seed as u64), statement_count);
    format!("p[i - n] = a;\ndouble b = p[i + n], c = {};\n{arithmetic}", if seed == 0 { "EDIT" } else { "2" })
}

/// `kernels` has the body of each kernel of the file.
fn format_file(file: usize, definitions: &str, kernels: impl Iterator<Item = String>) -> String {
    let (mut text, mut launches) = (definitions.to_owned(), String::new());
    for (index, body) in kernels.enumerate() {
        text +=
            &format!("__global__ void kernel{file}_{index}(double *p, int n) {{ int i = THREAD; {body} }}\n");
        launches += &format!("kernel{file}_{index}<<<1, 256>>>((double *)p, n); ");
    }
    let storage = if file == 0 { "" } else { "extern" };
    format!(
        "{storage} __constant__ double weights[64];\n{text}void part{file}_0(void *p, int n) {{ {launches}}}\n\
         void part{file}_1(void *, int) {{}}\nvoid part{file}_2(void *, int) {{}}\n"
    )
}

/// Tiny kernels call one large function. The edit is to a kernel.
pub fn generate_shared_callee(kernels_per_file: usize) -> Vec<String> {
    let generate_file = |file: usize| {
        let body =
            if file == 1 { format!("{{ {} return a + b * c; }}", generate_body(1, 300)) } else { ";".into() };
        let kernels = (0..kernels_per_file).map(|kernel| {
            let factor = if file + kernel == 0 { "EDIT".into() } else { (file * 1000 + kernel).to_string() };
            format!("p[i] = solve(p, i, n, p[i] * {factor});")
        });
        format_file(file, &format!("{NOINLINE} double solve({PARAMETERS}) {body}\n"), kernels)
    };
    (0..8).map(generate_file).collect()
}

/// One kernel dispatches through a table of 160 functions, with its work in shared memory, as NCCL does.
pub fn generate_function_table() -> Vec<String> {
    const FILE_COUNT: usize = 16;
    const FUNCTIONS_PER_FILE: usize = 10;
    let names = (0..FILE_COUNT * FUNCTIONS_PER_FILE).map(|index| format!("function{index}")).collect_vec();
    let generate_file = |file: usize| {
        let define = |index: usize| {
            let body = generate_body(index, 40);
            format!(
                "__device__ void {}({PARAMETERS}) {{ {body} p[i] = a + b * c * work[i]; }}\n",
                names[index]
            )
        };
        let functions = (file * FUNCTIONS_PER_FILE..).take(FUNCTIONS_PER_FILE).map(define).join("");
        let mut text = format!("extern __shared__ double work[256];\n{functions}");
        if file == 1 {
            text.extend(names.iter().map(|name| format!("__device__ void {name}({PARAMETERS});\n")));
            text += &format!("__device__ void (*table[])({PARAMETERS}) = {{{}}};\n", names.join(", "));
            text += "__shared__ double work[256];\n";
        }
        let dispatch =
            (file == 1).then(|| "work[i] = p[i]; BARRIER(); table[n](p, i, n, work[255 - i]);".to_owned());
        format_file(file, &text, dispatch.into_iter())
    };
    (0..FILE_COUNT).map(generate_file).collect()
}

/// Each of 96 functions calls the next, and the kernel of each file calls the file's first.
pub fn generate_call_chain() -> Vec<String> {
    const FILE_COUNT: usize = 12;
    const FUNCTIONS_PER_FILE: usize = 8;
    let define = |index: usize| {
        let (next, body) = (index + 1, generate_body(index, 30));
        let call = if next < FILE_COUNT * FUNCTIONS_PER_FILE {
            format!("step{next}(p, i, n, a)")
        } else {
            "a".into()
        };
        format!(
            "__device__ double step{next}({PARAMETERS});\n\
             {NOINLINE} double step{index}({PARAMETERS}) {{ {body} return {call} + b * c; }}\n"
        )
    };
    let generate_file = |file: usize| {
        let first = file * FUNCTIONS_PER_FILE;
        let kernel = format!("p[i] = step{first}(p, i, n, p[i]);");
        format_file(file, &(first..first + FUNCTIONS_PER_FILE).map(define).join(""), [kernel].into_iter())
    };
    (0..FILE_COUNT).map(generate_file).collect()
}

/// Each file has 5 classes with 2 virtual functions, a kernel that creates their objects and one that calls them.
pub fn generate_class_hierarchy() -> Vec<String> {
    let methods = ["advance", "measure"];
    let generate_file = |file: usize| {
        let declarations = methods.map(|name| format!("__device__ virtual double {name}({PARAMETERS}) = 0;"));
        let mut text = format!(
            "__device__ inline void *operator new(unsigned long, void *storage) {{ return storage; }}\n\
             struct Model {{ {} }};\n",
            declarations.join(" ")
        );
        let classes = file * 5..file * 5 + 5;
        for class in classes.clone() {
            let definitions = methods.iter().enumerate().map(|(method, name)| {
                let body = generate_body(class * 2 + method, 30);
                format!("__device__ double {name}({PARAMETERS}) override {{ {body} return a + b * c; }}")
            });
            text += &format!("struct Model{class} : Model {{ {} }};\n", definitions.format("\n"));
        }
        let create = classes.map(|class| format!("new (p + {class}) Model{class};")).join(" ");
        let call = format!(
            "Model *m = (Model *)(p + n); p[i] = m->advance(p, i, n, {file}) + m->measure(p, i, n, 1);"
        );
        format_file(file, &text, [create, call].into_iter())
    };
    (0..12).map(generate_file).collect()
}

/// Each file has 4 functions and a variable that they read. Each of its 9 kernels calls functions of three other files,
/// and writes the variable if `is_written`.
pub fn generate_cross_calls(is_written: bool) -> Vec<String> {
    const FILE_COUNT: usize = 16;
    let generate_file = |file: usize| {
        let names =
            (0..FILE_COUNT * 4).map(|index| format!("__device__ double function{index}({PARAMETERS});\n"));
        let mut text = format!("{}__device__ double offset{file};\n", names.format(""));
        for index in file * 4..file * 4 + 4 {
            text += &format!(
                "__device__ double function{index}({PARAMETERS}) {{ {} return a + b * c + offset{file}; }}\n",
                generate_body(index + 1, 4)
            );
        }
        let kernels = (0..9).map(|kernel| {
            let calls = (1..4).map(|step| {
                format!("function{}(p, i, n, a)", (file * 4 + kernel * 4 * step + step) % (FILE_COUNT * 4))
            });
            let seed = if file + kernel == 0 { 0 } else { 1000 + file * 16 + kernel };
            format!(
                "double a = offset{file}{}; {} p[i] = a + b * c + {};",
                if is_written { "++" } else { "" },
                generate_body(seed, 10),
                calls.format(" + ")
            )
        });
        format_file(file, &text, kernels)
    };
    (0..FILE_COUNT).map(generate_file).collect()
}
