//! A link's command and inputs as one archive, for bug reports. `docs/inspecting.md` has the format.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use bstr::ByteSlice;
use itertools::{Itertools, chain};
use offlink_core::{HostLink, expand_response_files};
use offlink_formats::response;
use offlink_jobs::process::Command;

const MANIFEST: &str = "link";
const FORMAT: &str = "offlink-saved-link-1";

/// The archive's directory that represents `/`, and the placeholder for it in an argument.
const ROOT: &str = "root";
const PLACEHOLDER: &[u8] = b"<root>";

/// No other variable is saved, or set by a replay.
const VARIABLES: [&str; 10] = [
    "OFFLINK_RDC",
    "OFFLINK_KEEP_KERNELS",
    "OFFLINK_LIBLLVM",
    "COLLECT_GCC",
    "COLLECT_GCC_OPTIONS",
    "COLLECT_LTO_WRAPPER",
    "COMPILER_PATH",
    "LIBRARY_PATH",
    "OFFLOAD_TARGET_NAMES",
    "OFFLOAD_TARGET_DEFAULT",
];

/// Files in these directories are not saved, because the machine that replays has its own.
const SYSTEM_DIRECTORIES: [&str; 4] = ["/usr/lib", "/usr/lib64", "/lib", "/lib64"];

/// `host` was parsed from `command`. `destination` is the archive, or a directory for one archive per output.
pub fn save_link(destination: &Path, command: &Command, host: &HostLink) -> Result<()> {
    let (output, mut path) = (host.parse_arguments().output, destination.to_owned());
    if path.is_dir() {
        path = path.join(output.file_name().unwrap_or_default()).with_added_extension("tar.zst");
    }
    write_archive(&path, command, host, &output)
        .with_context(|| format!("cannot save the link in {}", path.display()))
}

fn write_archive(path: &Path, command: &Command, host: &HostLink, output: &Path) -> Result<()> {
    let arguments = expand_response_files(&command.arguments)?;
    let files = list_saved_files(&arguments, host, output)?;
    let input_directories: BTreeSet<&Path> = files.iter().flat_map(|file| file.ancestors().skip(1)).collect();

    // Any file that the link would write is redirected into the replay directory too.
    let is_redirected = |path: &Path| {
        path == output || files.contains(path) || !path.exists() && path.parent().is_some_and(Path::is_dir)
    };
    let working_directory = std::env::current_dir()?;
    let mut tokens = vec![FORMAT.into(), working_directory.as_os_str().as_bytes().to_vec()];
    let format_variable =
        |name: &str| Some([name.as_bytes(), b"=", command.get_variable(name)?.as_bytes()].concat());
    tokens.extend(VARIABLES.into_iter().filter_map(format_variable));
    tokens.extend([b"--".to_vec(), command.program.as_os_str().as_bytes().to_vec()]);
    let mut output_directories = BTreeSet::from([working_directory]);
    for (previous, argument) in chain([&OsString::new()], &arguments).tuple_windows() {
        let mut token = argument.as_bytes().to_vec();
        for (offset, path) in find_paths(argument).collect_vec().into_iter().rev() {
            let is_search_path = previous == "-L" || token[..offset].ends_with(b"-L");
            if is_search_path && path.is_absolute() && input_directories.contains(path) {
                // The original directory stays in the search path, because it may have toolchain libraries.
                tokens.push([&token[..offset], PLACEHOLDER, &token[offset..]].concat());
                tokens.extend((previous == "-L").then(|| b"-L".to_vec()));
            } else if !is_search_path && is_redirected(path) {
                output_directories.extend(std::path::absolute(path)?.parent().map(Path::to_owned));
                token.splice(offset..offset, PLACEHOLDER.iter().copied().filter(|_| path.is_absolute()));
            }
        }
        tokens.push(token);
    }
    let manifest = response::join(tokens.iter().map(Vec::as_slice));

    let mut archive = tar::Builder::new(zstd::Encoder::new(File::create(path)?, 0)?);
    archive.mode(tar::HeaderMode::Deterministic);
    let mut header = tar::Header::new_gnu();
    header.set_size(manifest.len() as u64);
    header.set_mode(0o644);
    archive.append_data(&mut header, MANIFEST, &*manifest)?;
    let directories = chain(input_directories, output_directories.iter().map(PathBuf::as_path));
    directories.map(to_member_path).unique().try_for_each(|directory| archive.append_dir(directory, "."))?;
    for file in files.iter().unique_by(|file| to_member_path(file)) {
        archive.append_path_with_name(file, to_member_path(file))?;
    }
    archive.into_inner()?.finish()?;
    Ok(())
}

/// Returns the absolute path of each input, except system files that have no device code.
fn list_saved_files(arguments: &[OsString], host: &HostLink, output: &Path) -> Result<BTreeSet<PathBuf>> {
    let is_system_file = |path: &Path| {
        let mut directories = chain(SYSTEM_DIRECTORIES.map(Path::new), host.library_directory.as_deref());
        path.canonicalize().is_ok_and(|path| directories.any(|directory| path.starts_with(directory)))
    };
    let mut files = offlink_link::list_input_files(&offlink_toolchains::TOOLCHAINS, &host.parse_arguments())?;
    files.retain(|(path, has_device_code)| *has_device_code || !is_system_file(path));
    // Options name other inputs, such as a version script. An executable is assumed to be the toolchain's.
    for (_, path) in arguments.iter().flat_map(|argument| find_paths(argument)) {
        let is_data_file = path.metadata().is_ok_and(|file| file.is_file() && file.mode() & 0o111 == 0);
        if path != output && is_data_file && !is_system_file(path) {
            files.push((path.to_owned(), false));
        }
    }
    Ok(files.into_iter().map(|(path, _)| std::path::absolute(path)).try_collect()?)
}

/// Returns each candidate path in `FILE`, `-LFILE`, `--option=FILE` or `-Wl,-T,FILE`, and its offset.
fn find_paths(argument: &OsStr) -> impl Iterator<Item = (usize, &Path)> {
    let bytes = argument.as_bytes();
    let parts = bytes.split(move |byte| bytes.starts_with(b"-") && b",=".contains(byte));
    let parts = parts.map(|part| part.strip_prefix(b"-L").or(part.strip_prefix(b"-T")).unwrap_or(part));
    let parts = parts.filter(|part| !part.is_empty() && !part.starts_with(b"-"));
    parts.filter_map(|part| Some((bytes.subslice_range(part)?.start, Path::new(OsStr::from_bytes(part)))))
}

/// Returns the archive member for `path`. The archive has no symbolic link, so `..` is resolved lexically.
fn to_member_path(path: &Path) -> PathBuf {
    let mut names = Vec::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => names.push(name),
            Component::ParentDir => _ = names.pop(),
            _ => {}
        }
    }
    chain([OsStr::new(ROOT)], names).collect()
}

/// Unpacks the archive at `path` into `destination`, and returns the link's working directory and command.
pub fn unpack_link(path: &Path, destination: &Path) -> Result<(PathBuf, Command)> {
    let mut archive = tar::Archive::new(zstd::Decoder::new(File::open(path)?)?);
    archive.set_overwrite(true);
    fs_err::create_dir_all(destination)?;
    for entry in archive.entries()? {
        let mut entry = entry.context("malformed saved link")?;
        let (kind, member) = (entry.header().entry_type(), entry.path()?.into_owned());
        let is_expected =
            (kind.is_file() || kind.is_dir()) && (member.starts_with(ROOT) || member.starts_with(MANIFEST));
        ensure!(
            is_expected && entry.unpack_in(destination)?,
            "unexpected archive member {}",
            member.display()
        );
    }
    let tokens = response::split(&fs_err::read(destination.join(MANIFEST)).context("not a saved link")?);
    let separator_index = tokens.iter().position(|token| token == b"--").unwrap_or(tokens.len());
    let ([format, directory, variables @ ..], [_, arguments @ ..]) = tokens.split_at(separator_index) else {
        bail!("malformed command in archive member `{MANIFEST}`")
    };
    ensure!(
        format.as_bstr() == FORMAT,
        "unsupported format {}, expected {FORMAT}; upgrade offlink",
        format.as_bstr()
    );

    let destination = std::path::absolute(destination)?;
    let root = destination.join(ROOT).into_os_string().into_vec();
    let arguments = arguments.iter().map(|token| OsString::from_vec(token.replace(PLACEHOLDER, &root)));
    let mut command = Command::new(std::env::current_exe()?).args(arguments);
    for name in VARIABLES {
        let value = variables
            .iter()
            .rev()
            .find_map(|variable| variable.strip_prefix(name.as_bytes())?.strip_prefix(b"="));
        command.environment.insert(name.to_owned(), value.map(|value| OsStr::from_bytes(value).to_owned()));
    }
    Ok((destination.join(to_member_path(Path::new(OsStr::from_bytes(directory)))), command))
}
