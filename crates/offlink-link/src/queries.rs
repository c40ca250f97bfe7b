//! What the command line may ask about a link without running it.

use std::path::PathBuf;

use anyhow::Result;
use offlink_core::{
    DeviceModule, InputItem, InputObject, InputPaths, Inputs, LinkerArguments, LinkerFlavor, Liveness,
    LivenessRules, Roots, Toolchains, open_before_link, predict_linked_objects,
};
use offlink_jobs::arena::Arena;

/// Returns every file that a link may read, and whether it has device code.
pub fn list_input_files(
    toolchains: &'static Toolchains,
    arguments: &LinkerArguments,
) -> Result<Vec<(PathBuf, bool)>> {
    let (paths, arena) = (InputPaths::search(arguments)?, Arena::default());
    let inputs = open_before_link(&arena, toolchains, &paths)?;
    let mut files = Vec::from_iter(paths.scripts.iter().map(|script| (script.clone(), false)));
    for path in paths.list_files() {
        let Some(file) = inputs.find_file(path).map(|id| &inputs.files[id]) else { continue };
        let file_paths = [path.to_owned()].into_iter().chain(file.thin_member_paths().iter().cloned());
        files.extend(file_paths.zip(std::iter::repeat(inputs.has_device_code(file))));
    }
    Ok(files)
}

/// Returns each symbol in the relocatable device code of a link's inputs, and whether the link could leave it out.
pub fn classify_kernels(
    toolchains: &'static Toolchains,
    arguments: &LinkerArguments,
    rules: &'static LivenessRules,
) -> Result<Vec<(String, bool)>> {
    let (paths, arena) = (InputPaths::search(arguments)?, Arena::default());
    let inputs = open_before_link(&arena, toolchains, &paths)?;
    let linked = predict_linked_objects(&inputs, arguments, LinkerFlavor::default(), &[])?;
    let liveness = Liveness::analyze(&inputs, &linked, arguments, &Roots::predict(&inputs, arguments), rules);
    let mut kernels = Vec::new();
    for (id, object) in inputs.objects.iter_enumerated() {
        let modules = object
            .device_code
            .modules
            .iter()
            .flat_map(|module| DeviceModule::read(&arena, object, &module.data));
        for symbol in modules.flat_map(|module| module.symbols).filter(|symbol| symbol.binding.is_defined()) {
            let is_dead =
                !linked.contains(&id) || liveness.dead_symbols.contains(bstr::BStr::new(symbol.name));
            kernels.push((String::from_utf8_lossy(symbol.name).into_owned(), is_dead));
        }
    }
    Ok(kernels)
}

/// Whether every input is found, is already compiled, and has no device code.
pub fn links_only_host_code(toolchains: &'static Toolchains, arguments: &LinkerArguments) -> bool {
    let Ok(paths) = InputPaths::search(arguments) else { return false };
    // A source file would have been read as a script.
    let is_text = |item: &InputItem| matches!(item, InputItem::File(path, _) if paths.scripts.contains(path));
    let is_host_code =
        |object: &InputObject| !object.has_device_code() && (object.is_compiled() || !object.is_direct);
    let has_only_host_code = |inputs: Inputs| inputs.objects.iter().all(is_host_code);
    let is_readable = !paths.is_incomplete && !arguments.items.iter().any(is_text);
    is_readable && open_before_link(&Arena::default(), toolchains, &paths).is_ok_and(has_only_host_code)
}
