//! Diagnostic output that ignores a closed standard error, as a compiler does. `eprintln!` would panic.

/// Prints a formatted line to standard error.
#[macro_export]
macro_rules! warn {
    ($($argument:tt)*) => {
        $crate::print_to_stderr(format_args!("{}\n", format_args!($($argument)*)))
    };
}

pub fn print_to_stderr(text: impl std::fmt::Display) {
    let _ = std::io::Write::write_all(&mut std::io::stderr(), text.to_string().as_bytes());
}
