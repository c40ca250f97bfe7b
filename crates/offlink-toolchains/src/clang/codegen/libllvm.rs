//! The few functions of LLVM's C interface that a worker needs, loaded from the user's own libLLVM.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::{null, null_mut};

use anyhow::{Context as _, Result, anyhow};
use libloading::Library;

use crate::clang::backend::CodegenOptions;

type Handle = *mut c_void;
type CText = *const c_char;

macro_rules! functions {
    ($($name:ident($($parameter:ty),*) $(-> $result:ty)?;)*) => {
        #[allow(non_snake_case)]
        struct Functions {
            $($name: unsafe extern "C" fn($($parameter),*) $(-> $result)?,)*
        }

        impl Functions {
            /// The pointers must not outlive `library`.
            unsafe fn load(library: &Library) -> Result<Self> {
                // SAFETY: each signature is the one in LLVM's headers, where it has never changed.
                Ok(Self { $($name: unsafe { *library.get(stringify!($name))? },)* })
            }
        }
    };
}

functions! {
    LLVMParseCommandLineOptions(c_int, *const CText, CText);
    LLVMContextCreate() -> Handle;
    LLVMContextDispose(Handle);
    LLVMContextSetDiscardValueNames(Handle, c_int);
    LLVMCreateMemoryBufferWithMemoryRangeCopy(*const u8, usize, CText) -> Handle;
    LLVMParseIRInContext(Handle, Handle, *mut Handle, *mut CText) -> c_int;
    LLVMPrintModuleToFile(Handle, CText, *mut CText) -> c_int;
    LLVMPrintModuleToString(Handle) -> CText;
    LLVMDisposeMessage(CText);
    LLVMWriteBitcodeToMemoryBuffer(Handle) -> Handle;
    LLVMGetTarget(Handle) -> CText;
    LLVMGetTargetFromTriple(CText, *mut Handle, *mut CText) -> c_int;
    LLVMCreateTargetMachine(Handle, CText, CText, CText, c_int, c_int, c_int) -> Handle;
    LLVMDisposeTargetMachine(Handle);
    LLVMCreatePassBuilderOptions() -> Handle;
    LLVMRunPasses(Handle, CText, Handle, Handle) -> Handle;
    LLVMGetErrorMessage(Handle) -> CText;
    LLVMTargetMachineEmitToMemoryBuffer(Handle, Handle, c_int, *mut CText, *mut Handle) -> c_int;
    LLVMGetBufferStart(Handle) -> *const u8;
    LLVMGetBufferSize(Handle) -> usize;
    LLVMDisposeMemoryBuffer(Handle);
}

pub struct Llvm {
    call: Functions,
    codegen: CodegenOptions,
    /// Kept from unit to unit, because making one costs more than a small kernel does.
    machine: Option<(CString, Handle)>,
    pass_options: Handle,
}

/// A module, and the context that owns it. Nothing outlives its job, so no job affects another.
struct Module {
    handle: Handle,
    context: Handle,
    dispose: unsafe extern "C" fn(Handle),
}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: the context is live, and this was the only use of it.
        unsafe { (self.dispose)(self.context) }
    }
}

impl Llvm {
    /// LLVM's options are global, so a process loads it once, for one `codegen`.
    pub fn load(path: &Path, codegen: CodegenOptions) -> Result<Self> {
        let options = codegen.default_options.iter().chain(&codegen.options).map(String::as_str);
        let options = std::iter::chain(["offlink", "-preserve-ll-uselistorder"], options);
        let options = options.map(CString::new).collect::<Result<Vec<_>, _>>()?;
        // SAFETY: the library is never unloaded, and nor are the options, to which LLVM keeps pointers.
        unsafe {
            let library = Box::leak(Box::new(Library::new(path)?));
            let call = Functions::load(library)?;
            for part in ["TargetInfo", "Target", "TargetMC", "AsmPrinter", "AsmParser"] {
                // NVPTX has no assembly parser. Any other part that is missing shows in the first job.
                let name = format!("LLVMInitialize{}{part}", codegen.llvm_target);
                if let Ok(initialize) = library.get::<unsafe extern "C" fn()>(name) {
                    initialize();
                }
            }
            let options: Vec<CText> = options.leak().iter().map(|option| option.as_ptr()).collect();
            (call.LLVMParseCommandLineOptions)(options.len() as c_int, options.as_ptr(), c"".as_ptr());
            Ok(Self { pass_options: (call.LLVMCreatePassBuilderOptions)(), call, codegen, machine: None })
        }
    }

    /// Returns the text if there is no `path` to write it to.
    pub fn disassemble(&self, bitcode: &[u8], path: Option<&OsStr>) -> Result<Vec<u8>> {
        let module = self.parse(bitcode, true)?;
        // SAFETY: the module is live, and the text is copied before it is freed.
        unsafe {
            if let Some(path) = path.map(|path| CString::new(path.as_bytes())).transpose()? {
                check_status(|error| (self.call.LLVMPrintModuleToFile)(module.handle, path.as_ptr(), error))?;
                return Ok(Vec::new());
            }
            let text = (self.call.LLVMPrintModuleToString)(module.handle);
            let copy = CStr::from_ptr(text).to_bytes().to_vec();
            (self.call.LLVMDisposeMessage)(text);
            Ok(copy)
        }
    }

    pub fn compile(&mut self, text: &str, passes: &str, is_reread: bool) -> Result<Vec<u8>> {
        let mut module = self.parse(text.as_bytes(), false)?;
        let machine = self.get_target_machine(&module)?;
        let passes = CString::new(passes)?;
        let file_type = if self.codegen.emits_assembly { 0 } else { 1 };
        let mut buffer = null_mut();
        // SAFETY: every handle is live.
        unsafe {
            let error = (self.call.LLVMRunPasses)(module.handle, passes.as_ptr(), machine, self.pass_options);
            if !error.is_null() {
                return Err(convert_error((self.call.LLVMGetErrorMessage)(error)));
            }
            if is_reread {
                let bitcode = self.consume_buffer((self.call.LLVMWriteBitcodeToMemoryBuffer)(module.handle));
                module = self.parse(&bitcode, false)?;
            }
            let emit = self.call.LLVMTargetMachineEmitToMemoryBuffer;
            check_status(|error| emit(machine, module.handle, file_type, error, &mut buffer))?;
            Ok(self.consume_buffer(buffer))
        }
    }

    unsafe fn consume_buffer(&self, buffer: Handle) -> Vec<u8> {
        // SAFETY: the caller passes a live buffer, which is copied before it is freed.
        unsafe {
            let size = (self.call.LLVMGetBufferSize)(buffer);
            let bytes = std::slice::from_raw_parts((self.call.LLVMGetBufferStart)(buffer), size).to_vec();
            (self.call.LLVMDisposeMemoryBuffer)(buffer);
            bytes
        }
    }

    fn parse(&self, ir: &[u8], discards_names: bool) -> Result<Module> {
        // SAFETY: the parser takes the buffer, and the context takes the module.
        unsafe {
            let Self { call, .. } = self;
            let context = (call.LLVMContextCreate)();
            let mut module = Module { handle: null_mut(), context, dispose: call.LLVMContextDispose };
            (call.LLVMContextSetDiscardValueNames)(context, discards_names.into());
            let name = c"device code".as_ptr();
            let buffer = (call.LLVMCreateMemoryBufferWithMemoryRangeCopy)(ir.as_ptr(), ir.len(), name);
            check_status(|error| (call.LLVMParseIRInContext)(context, buffer, &mut module.handle, error))?;
            Ok(module)
        }
    }

    fn get_target_machine(&mut self, module: &Module) -> Result<Handle> {
        const POSITION_INDEPENDENT: c_int = 2;
        const DEFAULT_CODE_MODEL: c_int = 0;
        // SAFETY: the triple is copied while its module is live, and no earlier job's handle is in use.
        unsafe {
            let triple = CStr::from_ptr((self.call.LLVMGetTarget)(module.handle)).to_owned();
            // NVPTX numbers call sites across modules, and a cubin with debug information has that text.
            let stale = self.machine.take_if(|(known, _)| *known != triple || self.codegen.emits_assembly);
            stale.inspect(|&(_, machine)| (self.call.LLVMDisposeTargetMachine)(machine));
            if self.machine.is_none() {
                let (find_target, mut target) = (self.call.LLVMGetTargetFromTriple, null_mut());
                check_status(|error| find_target(triple.as_ptr(), &mut target, error))?;
                let machine = (self.call.LLVMCreateTargetMachine)(
                    target,
                    triple.as_ptr(),
                    CString::new(&*self.codegen.processor)?.as_ptr(),
                    CString::new(&*self.codegen.features)?.as_ptr(),
                    self.codegen.machine_level.unwrap_or(self.codegen.level).into(),
                    POSITION_INDEPENDENT,
                    DEFAULT_CODE_MODEL,
                );
                self.machine = (!machine.is_null()).then_some((triple, machine));
            }
        }
        let (_, machine) = self.machine.as_ref().context("LLVM has no code generator for this device")?;
        Ok(*machine)
    }
}

/// Makes a call that returns non-zero, and sets a message, when it fails.
fn check_status(call: impl FnOnce(*mut CText) -> c_int) -> Result<()> {
    let mut error = null();
    // SAFETY: on failure the message is set. The worker then exits, so it is not freed.
    if call(&mut error) == 0 { Ok(()) } else { Err(unsafe { convert_error(error) }) }
}

unsafe fn convert_error(text: CText) -> anyhow::Error {
    // SAFETY: the caller passes a string from LLVM.
    anyhow!("{}", unsafe { CStr::from_ptr(text) }.to_string_lossy().trim_end())
}
