//! Demangling, classification and formatting of symbol names.

use bstr::ByteSlice;
use itertools::Itertools;

/// Formats `name` for a diagnostic: demangled and in backquotes, or as a description of a target region.
pub fn format_symbol_name(name: &[u8]) -> String {
    if let Some((function, _)) = name.split_once_str("._omp_fn.").or(name.split_once_str("$_omp_fn$")) {
        return format!("a target region of `{}`", demangle(function));
    }
    match parse_target_region(name) {
        Some((function, line)) => format!("the target region at line {line} of `{}`", demangle(function)),
        None => format!("`{}`", demangle(name)),
    }
}

pub fn demangle(name: &[u8]) -> String {
    if let Some((function, line)) = parse_target_region(name) {
        return format!("{}, line {line}", demangle(function));
    }
    if let Some((function, number)) = remove_image_suffixes(&name.to_str_lossy()).split_once("._omp_fn.") {
        return format!("{}, region {number}", demangle(function.as_bytes()));
    }
    let symbol =
        name.starts_with(b"_Z").then(|| cpp_demangle::Symbol::new(remove_unit_id(name)).ok()).flatten();
    let text =
        symbol.and_then(|symbol| symbol.demangle().ok()).unwrap_or_else(|| name.to_str_lossy().into_owned());
    // A SYCL kernel is named by the typeinfo name of a type.
    text.trim_prefix("typeinfo name for ").to_owned()
}

/// Whether the mangled `name` refers to a static entity or an anonymous namespace, or is nested in one.
pub fn has_internal_linkage(name: &[u8]) -> bool {
    name.contains_str("_GLOBAL__N_")
        || name.array_windows().any(|&[mark, next]| mark == b'L' && next.is_ascii_digit())
}

/// Returns the function and line in `__omp_offloading_<device>_<file>_<function>_l<line>`.
pub fn parse_target_region(name: &[u8]) -> Option<(&[u8], u32)> {
    let rest = name.strip_prefix(b"__omp_offloading_")?.splitn_str(3, "_").nth(2)?;
    rest.rfind_iter("_l").find_map(|index| {
        let digits = rest[index + 2..].split(|byte| !byte.is_ascii_digit()).next()?;
        Some((&rest[..index], digits.to_str().ok()?.parse().ok()?))
    })
}

/// On the device, the name of a static symbol ends with the id of its translation unit.
fn remove_unit_id(name: &[u8]) -> &[u8] {
    let markers = ["__intern__", "__static__", ".intern.", ".static."];
    &name[..markers.iter().find_map(|marker| name.rfind(marker)).unwrap_or(name.len())]
}

/// Removes the file's id or inode and the line number from a kernel name, because edits and options change them.
pub fn remove_source_position(name: &str) -> String {
    let name = name.as_bytes();
    parse_target_region(name)
        .map_or(remove_unit_id(name), |(function, _)| function)
        .to_str_lossy()
        .into_owned()
}

/// Returns the name of a GCC kernel as in its IR, without the suffixes that make it unique in an image.
pub fn remove_image_suffixes(name: &str) -> String {
    let Some((function, rest)) = name.split_once("._omp_fn.").or(name.split_once("$_omp_fn$")) else {
        return name.to_owned();
    };
    format!("{function}._omp_fn.{}", rest.split(['.', '$']).next().unwrap_or_default())
}

/// Name prefixes of the functions that a SYCL device's own compiler or runtime provides.
const SYCL_BUILT_IN_PREFIXES: &str =
    "__asan_ __builtin_ __devicelib_ __esimd __intel_ __itt_ __msan_ __spirv __sycl_ __tsan_ llvm.";

/// Name prefixes of OpenCL C's built-in function families, whose names are always mangled.
const OPENCL_PREFIXES: &str = "as_ async_work_group_ atom_ atomic_ bitfield_ commit_ convert_ dot_ fast_ get_ half_ intel_ \
    native_ read_ reserve_ sub_group_ to_ vload vstore work_group_ write_";

const OPENCL_FUNCTIONS: &str = "abs abs_diff acos acosh acospi add_sat all any asin asinh asinpi atan atan2 atan2pi atanh \
    atanpi barrier bit_reverse bitselect cbrt ceil clamp clz copysign cos cosh cospi cross ctz degrees distance dot erf erfc \
    exp exp10 exp2 expm1 fabs fdim floor fma fmax fmin fmod fract frexp hadd hypot ilogb isequal isfinite isgreater \
    isgreaterequal isinf isless islessequal islessgreater isnan isnormal isnotequal isordered isunordered ldexp length lgamma \
    lgamma_r log log10 log1p log2 logb mad mad24 mad_hi mad_sat max maxmag mem_fence min minmag mix modf mul24 mul_hi nan \
    nextafter normalize popcount pow pown powr prefetch printf radians remainder remquo rhadd rint rootn rotate round rsqrt \
    select shuffle shuffle2 sign signbit sin sincos sinh sinpi smoothstep sqrt step sub_sat tan tanh tanpi tgamma trunc \
    upsample wait_group_events";

pub fn is_sycl_built_in(name: &[u8]) -> bool {
    // In a mangled name such as `_Z6mul_hijj`, the length precedes the identifier.
    let unqualified = name.strip_prefix(b"_Z").and_then(|rest| {
        let (length, rest) = rest.split_at(rest.iter().take_while(|byte| byte.is_ascii_digit()).count());
        rest.get(..length.to_str().ok()?.parse().ok()?)
    });
    let has_prefix =
        |name: &[u8], prefixes: &str| prefixes.split(' ').any(|prefix| name.starts_with_str(prefix));
    let is_opencl = |name: &[u8]| {
        has_prefix(name, OPENCL_PREFIXES) || OPENCL_FUNCTIONS.split(' ').any(|known| known.as_bytes() == name)
    };
    name == b"printf"
        || has_prefix(unqualified.unwrap_or(name), SYCL_BUILT_IN_PREFIXES)
        || unqualified.is_some_and(is_opencl)
        || unqualified.is_none() && ["__spirv", "__esimd"].iter().any(|part| name.contains_str(part))
}

/// Joins `items` with commas for a diagnostic, and replaces all after the tenth with their count.
pub fn format_truncated_list(items: impl IntoIterator<Item = String>) -> String {
    const MAX_ITEMS: usize = 10;
    let items = items.into_iter().collect_vec();
    let suffix = (items.len() > MAX_ITEMS).then(|| format!("and {} more", items.len() - MAX_ITEMS));
    items.into_iter().take(MAX_ITEMS).chain(suffix).join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn symbol_names_are_demangled() {
        assert_eq!(format_symbol_name(b"_Z5twicei"), "`twice(int)`");
        assert_eq!(format_symbol_name(b"_ZL5twicei__intern__54d7384bde6e2d36"), "`twice(int)`");
        assert_eq!(format_symbol_name(b"i"), "`i`");
        let region = b"__omp_offloading_fe00_99__Z7my_loopv_l12_debug__.omp_outlined";
        assert_eq!(format_symbol_name(region), "the target region at line 12 of `my_loop()`");
    }
}
