//! A summary of a bitcode module and its functions, read without LLVM. DPC++ ships no bitcode
//! disassembler, and the digests are sufficient to compare two definitions of a kernel.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, Hash};

use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;
use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use crate::bitcode::{self, ALIAS, CONSTANTS_BLOCK, FUNCTION, IFUNC, INFO_BLOCK, VARIABLE};
use crate::bitstream::{Abbreviation, Block, Item, Record};
use crate::module_metadata::{self, METADATA_BLOCK};

const ATTRIBUTES_BLOCK: u64 = 10;
const FUNCTION_BLOCK: u64 = 12;
const TYPES_BLOCK: u64 = 17;

const MODULE_ASSEMBLY: u64 = 4;
const SECTION_NAME: u64 = 5;

const SPIR_FUNCTION: u64 = 75;
const SPIR_KERNEL: u64 = 76;
/// Field indices in a function record.
const CALLING_CONVENTION: usize = 3;
const LINKAGE: usize = 5;
const INTERNAL: u64 = 3;
const MAX_KNOWN_LINKAGE: u64 = 19;

const MAX_CONSTANT_DEPTH: u32 = 64;

#[derive(Default, Serialize, Deserialize)]
pub struct BitcodeSummary {
    pub kernels: Vec<Kernel>,
    /// The variables with external linkage.
    pub variables: Vec<String>,
    pub has_indirect_calls: bool,
    pub has_image_scope_variable: bool,
    /// Differs between modules that were compiled with different optimization options.
    pub optimization_digest: u64,
    pub named_metadata: Vec<String>,
    pub module_flags: Vec<String>,
    /// The variables whose names start with `llvm.`.
    pub special_variables: Vec<String>,
    pub sections: Vec<String>,
    pub has_module_assembly: bool,
    pub has_unknown_linkage: bool,
}

/// Digests of a kernel and its transitive callees. They are independent of the rest of the module.
#[derive(Serialize, Deserialize)]
pub struct Kernel {
    pub name: String,
    /// Covers the calls that remain after inlining.
    pub call_digest: u64,
    /// Covers the set of operations with their types and constants, which is mostly independent of pass order.
    pub operation_digest: u64,
    /// Covers every instruction, in order.
    pub instruction_digest: u64,
}

pub fn read(data: &[u8]) -> Result<BitcodeSummary> {
    read_module(data).context("malformed bitcode")
}

/// Converts `kernels` to unreferenced internal functions, which `sycl-post-link` then removes.
pub fn remove_kernels(data: &[u8], kernels: &[&str]) -> Result<Vec<u8>> {
    let (mut module, string_table) = bitcode::find_single_module(data)?;
    let kernels: HashSet<&[u8]> = kernels.iter().map(|name| name.as_bytes()).collect();
    let mut edited = data.to_vec();
    loop {
        let mut record_start = module.clone();
        let Some(item) = module.next()? else { return Ok(edited) };
        if let Item::Record(record) = item
            && record.code == FUNCTION
            && kernels.contains(bitcode::read_name(&record, string_table)?)
        {
            let is_valid = record.field(CALLING_CONVENTION)? == SPIR_KERNEL && record.field(LINKAGE)? < 32;
            ensure!(is_valid, "unexpected calling convention or linkage in kernel record");
            let offsets = record_start.read_field_offsets(data)?;
            // Only the low five bits of each field change, so its VBR encoding keeps its length.
            for (field, value) in [(CALLING_CONVENTION, SPIR_FUNCTION), (LINKAGE, INTERNAL)] {
                for bit in 0..5 {
                    let (byte, shift) = ((offsets[field] + bit) / 8, (offsets[field] + bit) % 8);
                    edited[byte] = edited[byte] & !(1 << shift) | ((value >> bit) as u8 & 1) << shift;
                }
            }
        }
    }
}

fn hash(value: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}

#[derive(Clone, Copy, Default)]
struct Type {
    digest: u64,
    parameter_count: usize,
    is_void: bool,
    returns_void: bool,
}

enum Value {
    Function(usize),
    /// The digest of the constant itself, and the value indices of its operands.
    Constant(u64, Vec<u64>),
}

#[derive(Default)]
struct Function<'data> {
    name: &'data [u8],
    is_kernel: bool,
    parameter_count: usize,
    callees: Vec<usize>,
    operations: BTreeSet<u64>,
    instruction_digest: u64,
}

#[derive(Default)]
struct Reader<'data> {
    summary: BitcodeSummary,
    types: Vec<Type>,
    values: Vec<Value>,
    functions: Vec<Function<'data>>,
}

fn read_module(data: &[u8]) -> Result<BitcodeSummary> {
    let (mut module, string_table) = bitcode::find_single_module(data)?;
    let mut reader = Reader::default();
    let (mut abbreviations, mut pending_bodies) = (None, std::collections::VecDeque::new());
    while let Some(item) = module.next()? {
        let get_abbreviations = || abbreviations.as_ref().context("missing BLOCKINFO block");
        match item {
            Item::Record(record) => match record.code {
                VARIABLE | FUNCTION | ALIAS | IFUNC => {
                    if record.code == FUNCTION && record.field(4)? == 0 {
                        pending_bodies.push_back(reader.functions.len());
                    }
                    reader.add_global(&record, bitcode::read_name(&record, string_table)?)?;
                }
                MODULE_ASSEMBLY => reader.summary.has_module_assembly = true,
                SECTION_NAME => reader.summary.sections.push(record.to_text()),
                _ => {}
            },
            Item::Block(INFO_BLOCK, block) => {
                let read = |block_id| block.read_abbreviations(block_id);
                abbreviations = Some([read(CONSTANTS_BLOCK)?, read(FUNCTION_BLOCK)?]);
            }
            Item::Block(METADATA_BLOCK, block) => {
                let names = module_metadata::read_names(block)?;
                reader.summary.named_metadata.extend(names.named_metadata);
                reader.summary.module_flags.extend(names.module_flags);
            }
            Item::Block(ATTRIBUTES_BLOCK, block) => reader.read_attributes(block)?,
            Item::Block(TYPES_BLOCK, block) => reader.read_types(block)?,
            Item::Block(CONSTANTS_BLOCK, block) => reader.read_constants(block, &get_abbreviations()?[0])?,
            Item::Block(FUNCTION_BLOCK, block) => {
                let [for_constants, for_functions] = get_abbreviations()?;
                let function = pending_bodies.pop_front().context("function body without a definition")?;
                reader.read_body(function, block.with_abbreviations(for_functions), for_constants)?;
            }
            Item::Block(..) => {}
        }
    }
    let kernels = reader.functions.iter().filter(|function| function.is_kernel);
    Ok(BitcodeSummary { kernels: kernels.map(|kernel| reader.summarize(kernel)).collect(), ..reader.summary })
}

/// Returns an instruction's operand kinds, one letter each, and whether it has a result. The last letter repeats.
///
/// `V` is a value, followed by its type if it is a forward reference; `v` is a value without a type; `t` is a
/// type; `n` is a literal that is hashed; `.` is a literal that is ignored.
fn get_operand_layout(record: &Record) -> Option<(&'static [u8], bool)> {
    const HAS_MATH_FLAGS: u64 = 1 << 17;
    let (layout, has_result) = match record.code {
        2 | 28 => ("Vvn.", true), // arithmetic and comparison
        3 => ("Vtn.", true),      // cast
        6 => ("V", true),         // extractelement
        7 | 29 => ("VvV.", true), // insertelement and select
        8 => ("Vv", true),        // shufflevector
        10 => ("V", false),       // ret
        11 => ("nnv", false),     // br
        12 => ("tv.", false),     // switch
        15 | 36 => (".", false),  // unreachable and fence
        16 | 19 => ("t.", true),  // phi and alloca
        20 | 41 => ("Vt.", true), // load
        23 | 58 => (".", true),   // va_arg and freeze
        26 => ("Vn", true),       // extractvalue
        27 => ("VVn", true),      // insertvalue
        CALL if record.fields.get(1)? & HAS_MATH_FLAGS != 0 => ("...tVv", true),
        CALL => ("..tVv", true),
        43 => (".tV", true),       // getelementptr
        44 | 45 => ("VV.", false), // store
        46 => ("VVv.", true),      // cmpxchg
        56 => ("Vn.", true),       // fneg
        59 => ("VVn.", true),      // atomicrmw
        _ => return None,
    };
    Some((layout.as_bytes(), has_result))
}

const CALL: u64 = 34;

impl<'data> Reader<'data> {
    fn get_type(&self, index: u64) -> Type {
        self.types.get(index as usize).copied().unwrap_or_default()
    }

    fn add_global(&mut self, record: &Record, name: &'data [u8]) -> Result<()> {
        let is_local = matches!(record.field(LINKAGE)?, INTERNAL | 9);
        self.summary.has_unknown_linkage |= record.field(LINKAGE)? > MAX_KNOWN_LINKAGE;
        if record.code == VARIABLE && name.starts_with(b"llvm.") {
            self.summary.special_variables.push(name.to_str_lossy().into_owned());
        }
        let value = match record.code {
            FUNCTION => {
                let is_kernel = record.field(CALLING_CONVENTION)? == SPIR_KERNEL && record.field(4)? == 0;
                let parameter_count = self.get_type(record.field(2)?).parameter_count;
                self.functions.push(Function { name, is_kernel, parameter_count, ..Function::default() });
                Value::Function(self.functions.len() - 1)
            }
            // The number in a name such as `.str.3` depends on the rest of the file.
            VARIABLE if is_local => Value::Constant(0, record.field(4)?.checked_sub(1).into_iter().collect()),
            _ => {
                self.summary.variables.push(name.to_str_lossy().into_owned());
                Value::Constant(hash(name), Vec::new())
            }
        };
        self.values.push(value);
        Ok(())
    }

    fn read_attributes(&mut self, mut block: Block) -> Result<()> {
        let mut options = BTreeSet::new();
        while let Some(Item::Record(record)) = block.next()? {
            let text: Vec<u8> = record.fields.iter().map(|&field| field as u8).collect();
            self.summary.has_indirect_calls |= text.contains_str("indirectly");
            self.summary.has_image_scope_variable |= text.contains_str("sycl-device-image-scope");
            for name in ["sycl-optlevel\0", "unsafe-fp-math\0"] {
                options.extend(text.split_once_str(name).map(|(_, value)| (name, value.first().copied())));
            }
        }
        self.summary.optimization_digest = hash(options);
        Ok(())
    }

    fn read_types(&mut self, mut block: Block) -> Result<()> {
        const VOID: u64 = 2;
        while let Some(Item::Record(Record { code, fields, .. })) = block.next()? {
            let (literals, operands) = match code {
                1 | 19 => continue,                                             // NUMENTRY and STRUCT_NAME
                11 | 12 | 18 | 20 | 21 => fields.split_at(fields.len().min(1)), // aggregates and functions
                26 => (&[][..], &[][..]),                                       // target extension type
                _ => (&fields[..], &[][..]),
            };
            let add_operand = |digest, &index| hash((digest, self.get_type(index).digest));
            self.types.push(Type {
                digest: operands.iter().fold(hash((code, literals)), add_operand),
                parameter_count: operands.len().saturating_sub(1),
                is_void: code == VOID,
                returns_void: operands.first().is_some_and(|&index| self.get_type(index).is_void),
            });
        }
        Ok(())
    }

    fn read_constants(&mut self, block: Block, abbreviations: &[Abbreviation]) -> Result<()> {
        let mut block = block.with_abbreviations(abbreviations);
        // The current type is `i32` until the first SETTYPE record.
        let mut type_digest = hash((7u64, &[32u64][..]));
        while let Some(Item::Record(Record { code, fields, .. })) = block.next()? {
            let (literals, operands) = match code {
                1 => {
                    type_digest = self.get_type(*fields.first().context("empty SETTYPE record")?).digest;
                    continue;
                }
                2..=6 | 8 | 9 | 22 => (&fields[..], Vec::new()), // numbers and strings
                7 => (&[][..], fields.clone()),                  // an aggregate
                11 => (&[][..], fields.last().copied().into_iter().collect()), // a cast
                12 | 20 | 32 => (&[][..], fields.iter().skip(2).rev().step_by(2).copied().collect()), // a GEP
                _ => (&[][..], Vec::new()),
            };
            self.values.push(Value::Constant(hash((type_digest, code, literals)), operands));
        }
        Ok(())
    }

    /// Folds the operands of a constant into its digest and memoizes the result, so that each is visited once.
    fn compute_digest(&mut self, value: u64, depth: u32) -> Option<u64> {
        let (mut digest, operands) = match self.values.get_mut(value as usize)? {
            Value::Function(index) => return Some(hash(remove_numeric_suffix(self.functions[*index].name))),
            Value::Constant(digest, _) if depth > MAX_CONSTANT_DEPTH => return Some(*digest),
            Value::Constant(digest, operands) => (*digest, std::mem::take(operands)),
        };
        for operand in operands {
            digest = hash((digest, self.compute_digest(operand, depth + 1)));
        }
        self.values[value as usize] = Value::Constant(digest, Vec::new());
        Some(digest)
    }

    /// `abbreviations` applies to the constants block that is nested in `block`.
    fn read_body(&mut self, function: usize, mut block: Block, abbreviations: &[Abbreviation]) -> Result<()> {
        let global_count = self.values.len();
        let parameters = 0..self.functions[function].parameter_count;
        self.values.extend(parameters.map(|_| Value::Constant(0, Vec::new())));
        let arguments = global_count as u64..self.values.len() as u64;
        let mut result_count = 0;
        while let Some(item) = block.next()? {
            let record = match item {
                Item::Block(CONSTANTS_BLOCK, constants) => {
                    self.read_constants(constants, abbreviations)?;
                    continue;
                }
                Item::Block(..) => continue,
                Item::Record(record) => record,
            };
            let Some((layout, mut has_result)) = get_operand_layout(&record) else { continue };
            let next_value = self.values.len() as u64 + result_count;
            let (mut operation, mut dataflow, mut expects_callee) = (record.code, 0, record.code == CALL);
            let mut fields = record.fields.iter().copied();
            for kind in layout.iter().chain(layout.last().into_iter().cycle()) {
                let Some(field) = fields.next() else { break };
                match kind {
                    b'.' => {}
                    // The literals of a branch are basic block indices.
                    b'n' if !has_result => dataflow = hash((dataflow, field)),
                    b'n' => operation = hash((operation, field)),
                    b't' => {
                        has_result &= !(expects_callee && self.get_type(field).returns_void);
                        operation = hash((operation, self.get_type(field).digest));
                    }
                    _ => {
                        // Value operands are relative to the next value index, modulo 2^32.
                        let value = u64::from((next_value as u32).wrapping_sub(field as u32));
                        if *kind == b'V' && value >= next_value {
                            fields.next();
                        }
                        let constant = self.compute_digest(value, 0).filter(|_| !arguments.contains(&value));
                        if std::mem::take(&mut expects_callee) {
                            self.summary.has_indirect_calls |= constant.is_none();
                            if let Some(&Value::Function(callee)) = self.values.get(value as usize) {
                                self.functions[function].callees.push(callee);
                            }
                        }
                        operation = hash((operation, constant));
                        let argument = arguments.contains(&value).then(|| value - arguments.start);
                        let relative_index = (value >= self.values.len() as u64).then_some(field);
                        dataflow = hash((dataflow, argument, relative_index));
                    }
                }
            }
            result_count += u64::from(has_result);
            let function = &mut self.functions[function];
            function.operations.insert(operation);
            function.instruction_digest = hash((function.instruction_digest, operation, dataflow));
        }
        self.values.truncate(global_count);
        Ok(())
    }

    fn summarize(&self, root: &Function) -> Kernel {
        let name = root.name.to_str_lossy().into_owned();
        let mut kernel = Kernel { name, call_digest: 0, operation_digest: 0, instruction_digest: 0 };
        let (mut worklist, mut visited) = (vec![root], HashSet::default());
        while let Some(function) = worklist.pop() {
            kernel.operation_digest = hash((kernel.operation_digest, &function.operations));
            kernel.instruction_digest = hash((kernel.instruction_digest, function.instruction_digest));
            for &index in &function.callees {
                let callee = &self.functions[index];
                if !callee.name.starts_with(b"llvm.") && !callee.name.contains_str("__spirv_") {
                    kernel.call_digest = hash((kernel.call_digest, remove_numeric_suffix(callee.name)));
                    worklist.extend(visited.insert(index).then_some(callee));
                }
            }
        }
        kernel
    }
}

/// Removes the `.N` suffix that makes `name` unique in its module.
fn remove_numeric_suffix(name: &[u8]) -> &[u8] {
    let split = name.rsplit_once_str(".").filter(|(_, suffix)| suffix.iter().all(u8::is_ascii_digit));
    split.map_or(name, |(base_name, _)| base_name)
}
