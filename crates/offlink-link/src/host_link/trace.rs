//! Which objects the host link has loaded, according to the linker's trace.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::Result;
use bstr::ByteSlice;
use foldhash::HashMap;
use itertools::Itertools;
use offlink_core::{FileKind, Inode, Inputs, LinkerFlavor, ObjectId, ObjectSet, Session, sort_by_precedence};

/// Returns the options that make a linker print which of the `candidates` it loads.
pub fn list_trace_options(flavor: LinkerFlavor, inputs: &Inputs, candidates: &ObjectSet) -> Vec<OsString> {
    let trace_symbol = |&id: &ObjectId| {
        let symbol = inputs[id].list_readable_symbols().iter().max_by_key(|symbol| symbol.binding)?;
        Some(OsString::from_iter([OsStr::new("--trace-symbol="), OsStr::from_bytes(symbol.name)]))
    };
    match flavor {
        // The trace is read by lines.
        _ if inputs.objects.iter().any(|object| object.name.contains('\n')) => Vec::new(),
        LinkerFlavor::Unknown => Vec::new(),
        // mold's `--trace` lists the members that it reads, which is all. It traces symbols only in
        // those that it loads.
        LinkerFlavor::Mold => candidates.iter().filter_map(trace_symbol).collect(),
        // Given twice, it makes bfd name archive members too.
        _ => vec!["--trace".into(); 2],
    }
}

/// A line that a linker prints when it traces: a file, and the member of it that was loaded.
pub struct TraceLine<'text> {
    path: &'text Path,
    member: Option<&'text [u8]>,
}

impl<'text> TraceLine<'text> {
    /// bfd writes `(archive)member`, and the others `archive(member)`. A path may hold parentheses
    /// too, so the reading that names a real file is the right one.
    pub fn parse(line: &'text [u8]) -> Option<Self> {
        let symbol_trace = line.strip_prefix(b"trace-symbol: ").and_then(|rest| rest.rsplit_once_str(": "));
        let line = symbol_trace.map_or(line, |(file, _)| file);
        let split_at_each = |text: Option<&'text [u8]>, separator| {
            let split = |text: &'text [u8], index| (&text[..index], Some(&text[index + 1..]));
            text.into_iter()
                .flat_map(move |text| text.find_iter(separator).map(move |index| split(text, index)))
        };
        let bfd = split_at_each(line.strip_prefix(b"("), ")");
        let others = split_at_each(line.strip_suffix(b")"), "(");
        itertools::chain!([(line, None)], bfd, others)
            .map(|(path, member)| Self { path: Path::new(OsStr::from_bytes(path)), member })
            .find(|line| line.path.is_file())
    }
}

/// The linker may have found files that offlink did not.
pub fn read_linked_objects(
    session: &Session,
    flavor: LinkerFlavor,
    inputs: &mut Inputs,
    trace: &[u8],
    predicted: &ObjectSet,
) -> Result<ObjectSet> {
    let trace = trace.lines().filter_map(TraceLine::parse);
    let trace = trace.filter(|line| !line.path.starts_with(&session.temporary_directory)).collect_vec();
    if trace.is_empty() {
        return Ok(predicted.clone());
    }
    // bfd names the member of a thin archive by its own path alone.
    let members = inputs.files.iter().flat_map(|file| file.thin_member_paths().iter().zip(file.object_ids()));
    let thin_members: HashMap<_, _> = members.map(|(path, id)| (Inode::from_path(path), id)).collect();
    let find_thin_member = |line: &TraceLine| {
        let may_be_member = line.member.is_none() && !thin_members.is_empty();
        may_be_member.then(|| thin_members.get(&Inode::from_path(line.path)))?
    };
    let paths = trace.iter().filter(|line| find_thin_member(line).is_none()).map(|line| line.path).unique();
    inputs.open_files(&paths.collect_vec())?;

    let mut linked = ObjectSet::default();
    let mut members_by_name = HashMap::default();
    for line in &trace {
        let found = inputs.find_file(line.path).map(|index| (index, &inputs.files[index]));
        match (found, line.member) {
            (Some((_, file)), None) if matches!(file.kind, FileKind::Object) => {
                // bfd traces linker scripts too.
                let is_object = |id: &ObjectId| predicted.contains(id) || inputs[*id].is_compiled();
                linked.extend(file.object_ids().filter(is_object));
            }
            (Some((index, file)), Some(name)) => {
                let FileKind::Archive(archive) = &file.kind else { continue };
                let members = members_by_name.entry(index).or_insert_with(|| {
                    let paths = archive.member_paths.iter().map(|path| path.as_os_str().as_bytes());
                    let names = archive.member_names.iter().copied().zip(file.object_ids());
                    names.chain(paths.zip(file.object_ids())).into_group_map()
                });
                // A trace cannot tell members with one name apart. The table check catches a wrong guess.
                let candidates = members.get(name).into_iter().flatten().filter(|id| !linked.contains(*id));
                linked.extend(candidates.min_by_key(|id| predicted.get_index_of(*id).unwrap_or(usize::MAX)));
            }
            _ => linked.extend(find_thin_member(line)),
        }
    }
    let traced = linked.clone();
    linked.extend(inputs.list_loaded_files().flat_map(|file| file.object_ids()));
    // gold leaves out the files that it gives to the LTO plugin.
    let omitted = predicted.difference(&linked).copied().filter(|&id| inputs[id].needs_lto()).collect_vec();
    if !omitted.is_empty() && traced.iter().all(|&id| !inputs[id].needs_lto()) {
        linked.extend(omitted);
    }
    Ok(sort_by_precedence(flavor, linked))
}
