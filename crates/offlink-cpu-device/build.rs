//! Compiles the plugin into this crate, because `cargo install` installs only executables.

use std::env::var;
use std::process::Command;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=plugin\ncargo::rerun-if-changed=src/protocol.rs");
    let status = Command::new(var("RUSTC")?)
        .args(["plugin/lib.rs", "--edition=2024", "--crate-type=cdylib", "--target", &var("TARGET")?])
        .args(["-Copt-level=s", "-Clto", "-Cpanic=abort", "-Cstrip=symbols"])
        .args(var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")))
        .args(["-o", &format!("{}/plugin.so", var("OUT_DIR")?)])
        .status()?;
    if status.success() { Ok(()) } else { Err("cannot compile the plugin for libgomp".into()) }
}
