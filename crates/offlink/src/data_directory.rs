//! Directories in which other programs find offlink: as their linker, their launcher, their compiler or their device.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use offlink_core::Shim;
use offlink_cpu_device::{PLUGIN, PLUGIN_NAMES};
use offlink_jobs::key::{Digest, digest, key};
use offlink_jobs::process::Command;
use offlink_toolchains::TOOLCHAINS;

fn list_shims() -> impl Iterator<Item = Shim> {
    TOOLCHAINS.0.iter().filter_map(|toolchain| toolchain.shim())
}

/// Returns the shim that has the file name of `program`.
pub fn find_shim(program: &Path) -> Option<Shim> {
    list_shims().find(|shim| program.ends_with(shim.name))
}

/// Builds remember this directory, and a compiler silently uses its own tools if it is gone.
/// So it is among the user's data and not in the cache, and each installed offlink has its own.
pub fn install_shims() -> Result<PathBuf> {
    let offlink = std::env::current_exe()?;
    let directory = create_data_directory("shims", key("shim", &offlink.as_os_str()))?;
    list_shims().try_for_each(|shim| create_symlink(&offlink, &directory.join(shim.name))).map(|()| directory)
}

/// Returns the directory that has the CPU device's plugin under each name that libgomp looks for.
pub fn install_plugin() -> Result<PathBuf> {
    let (directory, [name, other_name]) = (create_data_directory("plugins", digest(PLUGIN))?, PLUGIN_NAMES);
    install_file(&directory, name.as_ref(), PLUGIN)?;
    create_symlink(name.as_ref(), &directory.join(other_name)).map(|()| directory)
}

pub fn install_cmake_module() -> Result<PathBuf> {
    let offlink = std::env::current_exe()?;
    let directory = create_data_directory("cmake", key("cmake", &offlink.as_os_str()))?;
    let has_syntax = directory.as_os_str().as_bytes().iter().any(|byte| b"\"$;\\`\n".contains(byte));
    ensure!(!has_syntax, "CMake cannot quote the path {}; set XDG_DATA_HOME to another", directory.display());
    create_symlink(&offlink, &directory.join("offlink"))?;
    install_file(&directory, "offlink.cmake".as_ref(), include_bytes!("offlink.cmake"))
}

/// Returns a script that runs `compiler` through offlink. sccache knows a compiler by its contents, so they change with it.
pub fn install_compiler_wrapper(compiler: &Path) -> Result<PathBuf> {
    let (file, command) = (fs_err::metadata(compiler)?, Command::new(std::env::current_exe()?).arg(compiler));
    let script = format!("#!/bin/sh\n# Size {}, time {}\nexec {command} \"$@\"\n", file.len(), file.mtime());
    let directory = create_data_directory("compilers", digest(script.as_bytes()))?;
    install_file(&directory, compiler.file_name().unwrap_or_default().as_ref(), script.as_bytes())
}

fn install_file(directory: &Path, name: &Path, contents: &[u8]) -> Result<PathBuf> {
    let path = directory.join(name);
    if !std::fs::read(&path).is_ok_and(|installed| installed == contents) {
        // Another process may be reading it.
        let file = tempfile::Builder::new()
            .permissions(PermissionsExt::from_mode(0o777))
            .tempfile_in(directory)?
            .into_temp_path();
        fs_err::write(&file, contents)?;
        fs_err::rename(&file, &path)?;
    }
    Ok(path)
}

fn create_data_directory(kind: &str, digest: Digest) -> Result<PathBuf> {
    let error = "there is no home directory to keep offlink's files in; set XDG_DATA_HOME";
    let data = dirs::data_local_dir().context(error)?;
    let directory = data.join("offlink").join(kind).join(&digest.to_hex()[..16]);
    Ok(fs_err::create_dir_all(&directory).map(|()| directory)?)
}

fn create_symlink(target: &Path, link: &Path) -> Result<()> {
    let result = fs_err::os::unix::fs::symlink(target, link);
    if link.read_link().is_ok_and(|actual| actual == target) { Ok(()) } else { Ok(result?) }
}
