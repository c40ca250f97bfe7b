//! Placeholders for symbol names.
//!
//! A unit is compiled with placeholders, and the real names are substituted in its object. One cache entry thus
//! serves kernels that differ only by name, and stays valid when the line numbers, inodes and command-line
//! hashes that compilers put in names change.

const PREFIX: &str = "__offlink_";
const DIGIT_COUNT: usize = 7;

/// All placeholders have the same length, so they sort by `index` and none is a prefix of another.
pub fn format_placeholder(index: usize) -> String {
    format!("{PREFIX}{index:0DIGIT_COUNT$}")
}

/// Returns `text` with each placeholder replaced by its name, or `None` if it has no placeholder.
pub fn substitute_placeholders(text: &[u8], names: &[String]) -> Option<Vec<u8>> {
    let mut result = Vec::new();
    let mut copied = 0;
    for start in memchr::memmem::find_iter(text, PREFIX) {
        let end = start + PREFIX.len() + DIGIT_COUNT;
        let digits = text.get(end - DIGIT_COUNT..end).and_then(|digits| str::from_utf8(digits).ok());
        if let Some(name) = digits.and_then(|digits| names.get(digits.parse::<usize>().ok()?)) {
            result.extend(&text[copied..start]);
            result.extend(name.bytes());
            copied = end;
        }
    }
    (copied > 0).then(|| [&result, &text[copied..]].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_replace_placeholders_inside_derived_names() {
        let names = ["first".to_owned(), format_placeholder(0)];
        let text =
            format!(".text.{} {}.kd {}", format_placeholder(0), format_placeholder(1), format_placeholder(2));
        let expected = format!(".text.first {}.kd {}", format_placeholder(0), format_placeholder(2));
        assert_eq!(substitute_placeholders(text.as_bytes(), &names).unwrap(), expected.as_bytes());
        assert_eq!(substitute_placeholders(b"__offlink_", &names), None);
    }
}
