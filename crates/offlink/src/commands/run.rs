use std::env;
use std::ffi::OsString;

use anyhow::Result;
use offlink_jobs::process::Command;

/// Run a GCC OpenMP program on the CPU device
#[derive(clap::Args)]
#[command(after_help = "Example:\n  offlink gcc -fopenmp -fPIC -Wl,--offlink-cpu app.c -o app && \
                        offlink run ./app")]
pub struct Options {
    /// The program, or one that starts it, such as ctest, and its arguments
    #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    command: Vec<OsString>,
}

impl Options {
    pub fn run(self) -> Result<()> {
        let inherited_path = env::var_os("LD_LIBRARY_PATH").filter(|path| !path.is_empty());
        let mut library_directories = vec![crate::data_directory::install_plugin()?];
        library_directories.extend(inherited_path.iter().flat_map(env::split_paths));
        // A kernel with no image would otherwise silently run on the host.
        let policy = env::var_os("OMP_TARGET_OFFLOAD").unwrap_or("mandatory".into());
        let command = Command::new(&self.command[0])
            .args(&self.command[1..])
            .with_variable("LD_LIBRARY_PATH", env::join_paths(library_directories)?)
            .with_variable("OMP_TARGET_OFFLOAD", policy)
            .with_variable(offlink_cpu_device::OFFLINK_VARIABLE, env::current_exe()?);
        match command.exec()? {}
    }
}
