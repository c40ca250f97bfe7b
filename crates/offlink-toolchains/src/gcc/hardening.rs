//! The symbols that a distribution's hardening options refer to, and that an accelerator's C library may lack.
//!
//! The IR already has these references, so no option of the link removes them. offlink defines the symbols instead.

#[derive(Clone, Copy)]
pub enum Substitute {
    /// The variable that the stack protector compares with.
    Canary,
    /// A function that reports a failed check.
    Trap,
    /// `__NAME_chk`, which calls `NAME` without its last parameter, the size of the destination.
    WithoutSize,
    /// `__NAME_chk`, which calls `NAME` without its first parameter, a flag.
    WithoutFlag,
}

pub const CANARY_NAME: &str = "__stack_chk_guard";
pub const CANARY: u64 = 0x595e_9fbd_94fd_a700;

pub const SUBSTITUTES: [(&str, Substitute); 13] = [
    (CANARY_NAME, Substitute::Canary),
    ("__stack_chk_fail", Substitute::Trap),
    ("_ZSt21__glibcxx_assert_failPKciS0_S0_", Substitute::Trap),
    ("__memcpy_chk", Substitute::WithoutSize),
    ("__memmove_chk", Substitute::WithoutSize),
    ("__mempcpy_chk", Substitute::WithoutSize),
    ("__memset_chk", Substitute::WithoutSize),
    ("__stpcpy_chk", Substitute::WithoutSize),
    ("__strcat_chk", Substitute::WithoutSize),
    ("__strcpy_chk", Substitute::WithoutSize),
    ("__strncat_chk", Substitute::WithoutSize),
    ("__strncpy_chk", Substitute::WithoutSize),
    ("__printf_chk", Substitute::WithoutFlag),
];

/// Returns the `NAME` of `__NAME_chk`.
pub fn get_unchecked_name(name: &str) -> &str {
    name.trim_prefix("__").trim_suffix("_chk")
}
