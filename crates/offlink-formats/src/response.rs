//! Response files (`@file`), by the GNU rules that linkers and clang share.

/// Returns what precedes the path of a response file among the arguments of `tool`.
pub fn get_option_prefix(tool: &str) -> &'static str {
    if tool == "nvlink" { "--options-file=" } else { "@" }
}

/// Splits `text` at whitespace. Single and double quotes group, and a backslash escapes the next byte.
pub fn split(text: &[u8]) -> Vec<Vec<u8>> {
    let mut arguments = Vec::new();
    let mut argument: Option<Vec<u8>> = None;
    let mut quote = None;
    let mut bytes = text.trim_prefix(b"\xef\xbb\xbf").iter().copied();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => argument.get_or_insert_default().extend(bytes.next()),
            _ if quote == Some(byte) => quote = None,
            b'"' | b'\'' if quote.is_none() => {
                quote = Some(byte);
                argument.get_or_insert_default();
            }
            _ if quote.is_none() && byte.is_ascii_whitespace() => arguments.extend(argument.take()),
            _ => argument.get_or_insert_default().push(byte),
        }
    }
    arguments.extend(argument);
    arguments
}

pub fn join<'argument>(arguments: impl IntoIterator<Item = &'argument [u8]>) -> Vec<u8> {
    let mut text = Vec::new();
    for argument in arguments {
        text.push(b'"');
        for &byte in argument {
            text.extend(matches!(byte, b'"' | b'\\').then_some(b'\\'));
            text.push(byte);
        }
        text.extend(b"\"\n");
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whitespace_separates_and_quotes_group() {
        let arguments = split(b"\xef\xbb\xbfa.o\r\n\r\n\t'b c.o' d\\ e.o x\"y z\"\n");
        assert_eq!(arguments, [&b"a.o"[..], b"b c.o", b"d e.o", b"xy z"]);
    }

    #[test]
    fn arguments_round_trip() {
        let arguments = [&b"plain"[..], b"", b"a \"b\" 'c'", b"back\\slash", b"\xff\n"];
        assert_eq!(split(&join(arguments)), arguments);
    }
}
