//! Machine code for registration, which is no more than a list of calls and stores.

use object::Architecture;
use object::elf::{GnuPropertyType, RelocationType};
use object::write::SectionId;

/// A position in the registration object.
#[derive(Clone, Copy)]
pub struct Location {
    pub(super) section: SectionId,
    pub(super) offset: u64,
}

impl std::ops::Add<u64> for Location {
    type Output = Self;

    fn add(self, bytes: u64) -> Self {
        Self { offset: self.offset + bytes, ..self }
    }
}

#[derive(Clone, Copy)]
pub enum Value {
    Integer(i64),
    Address(Location),
    /// The pointer at a location.
    Load(Location),
    /// The pointer at an offset from where the pointer at a location leads.
    Field(Location, u64),
}

pub enum Statement {
    Call(String, Vec<Value>),
    /// Calls the first parameter of the function, with one argument. It must be the first statement.
    CallParameter(Value),
    Store(Location, Value),
    /// Keeps what the last call returned.
    StoreResult(Location),
}

impl Statement {
    pub fn call(function: &str, arguments: impl IntoIterator<Item = Value>) -> Self {
        Self::Call(function.to_owned(), arguments.into_iter().collect())
    }
}

pub enum FixupTarget<'a> {
    Location(Location),
    Function(&'a str),
    WeakSymbol(&'a [u8], object::SymbolScope),
}

pub struct Fixup<'a> {
    pub offset: u64,
    pub kind: RelocationType,
    pub target: FixupTarget<'a>,
    pub addend: i64,
}

#[derive(Default)]
pub struct MachineCode<'a> {
    pub bytes: Vec<u8>,
    pub fixups: Vec<Fixup<'a>>,
}

impl<'a> MachineCode<'a> {
    /// Asks for a relocation of the bytes that come next.
    pub fn add_fixup(&mut self, kind: RelocationType, target: FixupTarget<'a>, addend: i64) {
        self.fixups.push(Fixup { offset: self.bytes.len() as u64, kind, target, addend });
    }
}

pub type Register = u8;

pub struct Abi {
    pub architecture: Architecture,
    pub pointer_relocation: RelocationType,
    /// The property, and its value, which says that the code works with branch protection on.
    pub branch_protection: (GnuPropertyType, u32),
    pub argument_registers: &'static [Register],
    pub result: Register,
    /// Holds the address for a store. It is none of the above.
    pub scratch: Register,
}

/// One host processor. Its frame has space for the arguments that do not fit in registers.
pub trait Encoder: Sync {
    fn abi(&self) -> Abi;
    fn emit_prologue(&self, code: &mut MachineCode);
    fn emit_epilogue(&self, code: &mut MachineCode);
    fn emit_integer(&self, code: &mut MachineCode, to: Register, value: i64);
    fn emit_address(&self, code: &mut MachineCode, to: Register, location: Location);
    /// Replaces `pointer` by what is at `offset` from it.
    fn emit_load(&self, code: &mut MachineCode, pointer: Register, offset: u8);
    fn emit_store(&self, code: &mut MachineCode, value: Register, pointer: Register);
    fn emit_stack_argument(&self, code: &mut MachineCode, value: Register, position: u8);
    fn emit_call<'a>(&self, code: &mut MachineCode<'a>, function: &'a str);
    fn emit_move(&self, code: &mut MachineCode, to: Register, from: Register);
    fn emit_indirect_call(&self, code: &mut MachineCode, function: Register);
}

pub fn assemble<'a>(cpu: &dyn Encoder, statements: &'a [Statement]) -> MachineCode<'a> {
    let Abi { argument_registers, result, scratch, .. } = cpu.abi();
    let evaluate = |code: &mut MachineCode, to, value| {
        let (location, offsets) = match value {
            Value::Integer(value) => return cpu.emit_integer(code, to, value),
            Value::Address(location) => (location, [None, None]),
            Value::Load(location) => (location, [Some(0), None]),
            Value::Field(location, offset) => (location, [Some(0), Some(offset as u8)]),
        };
        cpu.emit_address(code, to, location);
        offsets.into_iter().flatten().for_each(|offset| cpu.emit_load(code, to, offset));
    };
    let store_result = |code: &mut MachineCode, location| {
        cpu.emit_address(code, scratch, location);
        cpu.emit_store(code, result, scratch);
    };

    let mut code = MachineCode::default();
    cpu.emit_prologue(&mut code);
    for statement in statements {
        match statement {
            Statement::Call(function, arguments) => {
                for (position, &argument) in (0..).zip(arguments.iter().skip(argument_registers.len())) {
                    evaluate(&mut code, scratch, argument);
                    cpu.emit_stack_argument(&mut code, scratch, position);
                }
                for (&register, &argument) in argument_registers.iter().zip(arguments) {
                    evaluate(&mut code, register, argument);
                }
                cpu.emit_call(&mut code, function);
            }
            Statement::CallParameter(argument) => {
                cpu.emit_move(&mut code, scratch, argument_registers[0]);
                evaluate(&mut code, argument_registers[0], *argument);
                cpu.emit_indirect_call(&mut code, scratch);
            }
            Statement::Store(location, value) => {
                evaluate(&mut code, result, *value);
                store_result(&mut code, *location);
            }
            Statement::StoreResult(location) => store_result(&mut code, *location),
        }
    }
    cpu.emit_epilogue(&mut code);
    code
}
