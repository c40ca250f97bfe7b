//! The image for offlink's CPU device: the host's own code for each kernel, as a shared library.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use object::elf::{STT_FUNC, STT_OBJECT};
use offlink_core::{
    CommandTemplate, Dependencies, DryRun, Fingerprint, INPUTS, ImageRecord, OUTPUT, Session,
};
use offlink_core::{find_program, format_undefined_symbol, write_numbered_files};
use offlink_formats::elf::{Elf, ElfSymbol};
use offlink_formats::elf_edit::Editor;
use offlink_formats::gcc::{LINK_BIT, REQUIRES_REVERSE_OFFLOAD, REQUIRES_SHARED_MEMORY, Table};
use offlink_formats::gcc_release::GccRelease;
use offlink_formats::linked::Memory;
use offlink_formats::names::{format_symbol_name, format_truncated_list};
use offlink_formats::symbol::Binding;
use offlink_formats::target::Target;
use offlink_jobs::key::digest;
use offlink_jobs::process::Command;
use rayon::prelude::*;

use super::image::{EntryTables, Image, TableEntry, list_positions, merge_entries};
use super::link::LinkContext;
use super::object::{IrModule, IrModules, Model};
use super::options::find_real_linker;
use super::variants::has_variant_by_kind;

pub const INITIAL_DEVICE_QUERY: &str = "omp_is_initial_device";

/// The libraries that a GPU has too. The device loads no others, because their constructors would run.
const RUNTIMES: [&str; 6] = ["m", "gfortran", "stdc++", "atomic", "quadmath", "ubsan"];

/// These are linked without being named.
const IMPLIED_RUNTIMES: [&str; 7] = ["c", "c_nonshared", "gomp", "mvec", "gcc", "gcc_s", "gcc_eh"];

/// As on a GPU, no constructor runs, and no image sees the symbols of another.
const SCRIPT: &str = "SECTIONS { /DISCARD/ : { *(.preinit_array .init_array* .fini_array* .ctors* .dtors*) } } \
    INSERT AFTER .data; VERSION { { local: *; }; }";

pub fn link_cpu_image(session: &Session, context: &LinkContext, target: &Target) -> Result<Image> {
    let modules = context.modules;
    modules.iter().try_for_each(|module| reject_unsupported_features(module, context.release))?;
    reject_host_symbols(context, target)?;

    let linker = query_linker(session, context)?;
    let contents = modules.raw.par_iter().map(|module| (digest(module.data), module.origin));
    let key = Fingerprint::combine("cpu image", [linker.fingerprint()], &contents.collect::<Vec<_>>());
    let objects = modules.iter().map(|module| module.object);
    let mut image = session.get_or_compute(key, objects, || run_linker(session, &linker, modules))?;
    for TableEntry { name, module, description, .. } in &mut image.entries[Table::Kernels as usize] {
        let (kernel, file) = (format_symbol_name(name.as_bytes()), modules[*module].name);
        *description = format!("{kernel} ({name} in {file})");
    }
    let kernel_count = image.count_registered(Table::Kernels);
    ImageRecord { image_count: 1, kernel_count, ..ImageRecord::default() }.report(session);
    Ok(image)
}

/// Returns the link command that GCC would run, with the start-up files and libraries that it adds.
fn query_linker(session: &Session, context: &LinkContext) -> Result<CommandTemplate> {
    let LinkContext { options, input, modules, .. } = context;
    let compiler = Command::new(find_program(&options.compiler)?).without_variable("OFFLOAD_TARGET_NAMES");
    let mut driver = compiler.args(["-shared", "-foffload=disable", "-fuse-ld=bfd", "-fno-lto"]);
    driver = driver.arg("-Wl,-z,text,--build-id=none");
    for path in &input.arguments.run_paths {
        driver = driver.args(["-Xlinker", "-rpath", "-Xlinker"]).arg(path);
    }
    for name in list_hidden_imports(modules)? {
        driver = driver.arg(OsString::from_vec([b"-Wl,--defsym=", name, b"=_end"].concat()));
    }
    let runtimes = input.inputs.files.iter().filter_map(|file| parse_runtime_name(&file.path));
    let libraries = runtimes.filter(|name| RUNTIMES.contains(name)).unique().map(|name| format!("-l{name}"));
    driver = driver.args([INPUTS, "-Wl,--no-as-needed", "-lgomp", "-Wl,--as-needed"]).args(libraries);
    let jobs = DryRun::query_driver(&session.prepare_command(driver.args(["-o", OUTPUT]))?)?
        .into_jobs(|reason| anyhow!("cannot link the image for the CPU device: {reason}"))?;
    let job = jobs.last().context("GCC printed no link command for the CPU device")?;
    // `collect2` has nothing to add, and under -B it is offlink.
    let arguments = job.arguments.iter().filter(|word| *word != "-fno-lto" && *word != "-fuse-ld=bfd");
    let linker = Command::new(find_real_linker(job)).args(arguments);
    let dependencies = Dependencies::for_linker(&linker, Vec::new())?;
    CommandTemplate::new(session, linker, &dependencies)
}

fn run_linker(session: &Session, linker: &CommandTemplate, modules: &IrModules) -> Result<Image> {
    let directory = session.create_job_directory("cpu")?;
    let files = write_numbered_files(&directory, "o", modules.iter().map(|module| module.data))?;
    let script = ["-T".into(), session.write_temporary_file("ld", SCRIPT.as_bytes())?];
    let linked = linker.run_and_read(session, &[&script[..], &files].concat(), &directory.join("image"));
    let output = linked.map_err(|error| explain_failure(&format!("{error:#}"), &files, modules))?;

    // The objects' host code is in the image too, and refers to the rest of the program.
    let elf = Elf::parse(&output.data)?;
    let mut editor = Editor::new(&elf);
    editor.weaken_undefined()?;
    session.report.lock_record().counts.linked_images += 1;
    Ok(Image { entries: read_entries(&elf, modules)?, data: editor.finish()?, ..Image::default() })
}

fn explain_failure(failure: &str, files: &[PathBuf], modules: &IrModules) -> anyhow::Error {
    let errors = failure.lines().filter(|line| !line.starts_with("  command:")).join("\n");
    let names = files.iter().zip(modules).map(|(file, module)| (file.to_string_lossy(), module.name));
    if errors.contains("-fPIC") || errors.contains("read-only") {
        let involved = names.filter(|(path, _)| errors.contains(&**path));
        let files = format_truncated_list(involved.map(|(_, name)| name.to_owned()));
        return anyhow!("{files}: the CPU device needs position-independent code; compile with -fPIC");
    }
    let errors = names.fold(errors, |text, (path, name)| text.replace(&*path, name));
    anyhow!("cannot link the image for the CPU device: {errors}")
}

/// The linker has kept the order of its inputs.
fn read_entries(elf: &Elf, modules: &IrModules) -> Result<EntryTables> {
    let memory = Memory::new(elf, |name| Table::ALL.iter().any(|table| table.section().as_bytes() == name))?;
    let mut symbols = elf.with_all_symbols()?.symbols()?;
    symbols.retain(|symbol| symbol.section.is_some() && [STT_FUNC, STT_OBJECT].contains(&symbol.kind));
    symbols.sort_by_key(|symbol| symbol.size);
    let symbols_by_address: HashMap<_, _> = symbols.iter().map(|symbol| (symbol.value, symbol)).collect();
    let mut tables = EntryTables::default();
    for table in Table::ALL {
        let start = elf.find_section(table.section()).map_or(0, |section| section.address());
        let (entry_addresses, mut entries) = ((start..).step_by(table.entry_size() as usize), Vec::new());
        let positions = list_positions(modules.iter(), table);
        for (entry_address, (module, position)) in entry_addresses.zip(positions) {
            let address = memory.read_pointer(entry_address)?;
            let address = address.context("an entry has a dynamic relocation against an imported symbol")?;
            let symbol = symbols_by_address.get(&address);
            let name = symbol.map_or(&b""[..], |symbol| symbol.name).to_str_lossy().into_owned();
            let size = if table == Table::Variables { memory.read_pointer(entry_address + 8)? } else { None };
            if size.is_some_and(|size| size & LINK_BIT != 0) {
                let (file, name) = (modules[module].name, format_symbol_name(name.as_bytes()));
                let feature = format!("`declare target link`, which {name} has");
                bail!("{file}: the CPU device cannot model {feature}; use `declare target to`");
            }
            // The entries of a common block have the sizes that each file gave it.
            let size = size.map(|size| symbol.map_or(size, |symbol| symbol.size.max(size)));
            let entry = TableEntry::from_name(&address.to_string());
            entries.push(TableEntry { name, module, position, size, address, ..entry });
        }
        tables[table as usize] = merge_entries(entries, modules);
    }
    Ok(tables)
}

/// The host's code for a kernel does not always mean what the device's would.
fn reject_unsupported_features(module: &IrModule, release: &GccRelease) -> Result<()> {
    let IrModule { ir, model, .. } = *module;
    let requires = |clause| ir.requires.iter().any(|mask| mask & clause != 0);
    let mut names = module.object.read_symbols()?.iter().map(|symbol| symbol.name);
    let is_sanitized = names.any(|name| name == b"__asan_init" || name == b"__tsan_init");
    let indirect_count = ir.entry_counts[Table::IndirectFunctions as usize] + ir.unlisted_functions.len();
    let keep_call = format!("compile it with -fno-builtin-{INITIAL_DEVICE_QUERY}");
    let omit_image = "link without -Wl,--offlink-cpu";
    let (feature, remedy) = match () {
        _ if is_sanitized => ("the address and thread sanitizers", "compile it without them"),
        _ if model == Model::OpenAcc => ("OpenACC", omit_image),
        _ if module.object.needs_lto() => ("code that is compiled with -flto", "compile it with -fno-lto"),
        _ if requires(REQUIRES_SHARED_MEMORY) => {
            ("`requires unified_shared_memory` or `self_maps`", "run it on the host, which has that")
        }
        _ if requires(REQUIRES_REVERSE_OFFLOAD) => ("`requires reverse_offload`", omit_image),
        _ if indirect_count > 0 => ("`declare target indirect`", "take the function's address on the device"),
        _ if release.folds_initial_device && has_folded_call(module, INITIAL_DEVICE_QUERY)? => {
            ("an omp_is_initial_device() that the compiler has replaced by 1", &*keep_call)
        }
        _ if has_variant_by_kind(ir)? => {
            ("a `declare variant` that matches a kind of device", "choose with omp_is_initial_device()")
        }
        _ => return Ok(()),
    };
    bail!("{}: the CPU device cannot model {feature}; {remedy}", module.name)
}

/// Whether its device code calls `function`, and its host code does not.
fn has_folded_call(module: &IrModule, function: &str) -> Result<bool> {
    let is_imported =
        module.object.read_symbols()?.iter().any(|symbol| symbol.name.starts_with_str(function));
    Ok(!is_imported && module.ir.read_strings()?.iter().any(|string| string.ends_with_str(function)))
}

fn parse_runtime_name(path: &Path) -> Option<&'static str> {
    let name = path.file_name()?.to_str()?.strip_prefix("lib")?.split(['.', '-']).next()?;
    RUNTIMES.into_iter().chain(IMPLIED_RUNTIMES).find(|runtime| *runtime == name)
}

/// A kernel that uses what only the host has would link here, and for no GPU.
fn reject_host_symbols(context: &LinkContext, target: &Target) -> Result<()> {
    let inputs = context.input.inputs;
    let undefined: HashSet<_> = context.symbols.list_undefined(0).collect();
    for file in inputs.files.iter().filter(|file| parse_runtime_name(&file.path).is_none()) {
        let symbols = file.object_ids().flat_map(|id| inputs[id].list_readable_symbols());
        let defined = symbols.chain(&file.dynamic_symbols).filter(|symbol| symbol.binding.is_defined());
        if let Some(name) = defined.map(|symbol| symbol.name).find(|name| undefined.contains(name)) {
            let users = context.modules.iter().filter(|module| module.has_symbol(name));
            bail!(format_undefined_symbol(name, users.map(|module| module.name), inputs, target));
        }
    }
    Ok(())
}

/// Returns the hidden symbols that the objects' host code imports from other objects. The linker needs a value for each.
fn list_hidden_imports<'a>(modules: &IrModules<'a>) -> Result<Vec<&'a [u8]>> {
    let mut defined = HashSet::from_iter([&b"__dso_handle"[..], b"_GLOBAL_OFFSET_TABLE_"]);
    let mut imports = Vec::new();
    for elf in modules.iter().filter_map(|module| module.object.as_elf()) {
        for ElfSymbol { name, binding, is_hidden, .. } in elf.symbols()? {
            defined.extend(binding.is_some_and(Binding::is_defined).then_some(name));
            imports.extend((is_hidden && binding == Some(Binding::Undefined)).then_some(name));
        }
    }
    Ok(imports.into_iter().filter(|name| !defined.contains(name)).unique().collect())
}
