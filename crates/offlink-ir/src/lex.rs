//! Finds the references in printed IR. Everything between them is opaque text.

use std::ops::Range;

#[derive(Debug, PartialEq)]
pub(crate) enum Token<'text> {
    /// `@name`, without the sigil but with any quotes.
    Global(&'text str),
    /// `%name`: a type, or a value of the enclosing function.
    Local(&'text str),
    /// `#7`
    AttributeGroup(usize),
    /// `!7`
    Node(usize),
    Quoted(&'text str),
    Comment,
}

pub(crate) fn tokenize(text: &str) -> impl Iterator<Item = (Range<usize>, Token<'_>)> {
    let mut position = 0;
    std::iter::from_fn(move || {
        loop {
            let bytes = &text.as_bytes()[position..];
            let start = position + bytes.iter().position(|&byte| STARTS_TOKEN[byte as usize])?;
            let rest = &text[start + 1..];
            let (length, token) = match text.as_bytes()[start] {
                b'@' => (parse_name(rest).len(), Some(Token::Global(parse_name(rest)))),
                b'%' => (parse_name(rest).len(), Some(Token::Local(parse_name(rest)))),
                b'#' => parse_number(rest, Token::AttributeGroup),
                b'!' => parse_number(rest, Token::Node),
                b';' => (rest.find('\n').unwrap_or(rest.len()), Some(Token::Comment)),
                _ => {
                    let quoted = parse_name(&text[start..]);
                    (quoted.len() - 1, Some(Token::Quoted(quoted)))
                }
            };
            position = start + 1 + length;
            if let Some(token) = token {
                return Some((start..position, token));
            }
        }
    })
}

/// Returns the identifier of each global that `text` refers to.
pub(crate) fn find_globals(text: &str) -> impl Iterator<Item = &str> {
    tokenize(text).filter_map(|(_, token)| if let Token::Global(name) = token { Some(name) } else { None })
}

const STARTS_TOKEN: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0;
    while byte < 256 {
        table[byte] = matches!(byte as u8, b'@' | b'%' | b'#' | b'!' | b';' | b'"');
        byte += 1;
    }
    table
};

/// Returns the name at the start of `text`, with its quotes. A quote inside one is always escaped as `\22`.
pub(crate) fn parse_name(text: &str) -> &str {
    let length = match text.strip_prefix('"') {
        Some(quoted) => quoted.find('"').map(|end| end + 2),
        None => text.bytes().position(|byte| !byte.is_ascii_alphanumeric() && !b"-$._".contains(&byte)),
    };
    &text[..length.unwrap_or(text.len())]
}

/// Returns the length of the leading digits of `text` and their token. `!` and `#` also start other syntax.
fn parse_number<'text>(text: &str, to_token: fn(usize) -> Token<'text>) -> (usize, Option<Token<'text>>) {
    let length = text.bytes().take_while(u8::is_ascii_digit).count();
    (length, text[..length].parse().ok().map(to_token))
}

/// Returns the symbol name of `identifier`: empty for a numbered global, and `None` if it is not UTF-8.
pub(crate) fn unescape(identifier: &str) -> Option<String> {
    let Some(quoted) = identifier.strip_prefix('"') else {
        let is_numbered = identifier.starts_with(|first: char| first.is_ascii_digit());
        return Some(if is_numbered { String::new() } else { identifier.to_owned() });
    };
    // A leading \01 suppresses name mangling, which ELF does not use.
    let mut rest = quoted.trim_end_matches('"').trim_start_matches("\\01");
    let mut bytes = Vec::new();
    while let Some((plain, escape)) = rest.split_once('\\') {
        let length = if escape.starts_with('\\') { 1 } else { 2 };
        bytes.extend(plain.bytes());
        bytes.push(u8::from_str_radix(escape.get(..length)?, 16).unwrap_or(b'\\'));
        rest = &escape[length..];
    }
    String::from_utf8([&bytes, rest.as_bytes()].concat()).ok()
}

pub(crate) fn escape(name: &str) -> String {
    let mut identifier = String::from('"');
    for byte in name.bytes() {
        match byte {
            b'"' | b'\\' | ..b' ' | b'\x7f'.. => identifier += &format!("\\{byte:02X}"),
            _ => identifier.push(byte.into()),
        }
    }
    identifier + "\""
}

/// Splits at each `separator` that is outside all quotes and brackets.
pub(crate) fn split_top_level(text: &str, separator: u8) -> impl Iterator<Item = &str> {
    let (mut depth, mut is_quoted) = (0, false);
    let is_split = move |character: char| {
        match character {
            '"' => is_quoted = !is_quoted,
            '(' | '[' | '{' | '<' if !is_quoted => depth += 1,
            ')' | ']' | '}' | '>' if !is_quoted => depth -= 1,
            _ => {}
        }
        character == separator.into() && depth == 0 && !is_quoted
    };
    text.split(is_split).map(str::trim)
}

/// Whether the `%N` at `token` in a function is a type. LLVM prints unnamed types in the same syntax
/// as unnamed values, and the ROCm device libraries have such types.
///
/// A wrong result leaves a name undefined, so the unit fails to compile instead of being miscompiled.
pub(crate) fn is_in_type_position(function: &str, token: Range<usize>) -> bool {
    let before = function[..token.start].rsplit('\n').next().unwrap_or_default();
    let after = &function[token.end..];
    let previous_word = before.trim_end().rsplit(' ').next().unwrap_or_default();
    let unquoted = || before.split('"').step_by(2);
    let is_inside = |open, close| {
        let count = |bracket: char| unquoted().map(|part| part.matches(bracket).count()).sum::<usize>();
        count(open) > count(close)
    };
    const TYPE_PREFIXES: [&str; 11] = [
        "load",
        "volatile",
        "atomic",
        "alloca",
        "inalloca",
        "getelementptr",
        "inbounds",
        "nuw",
        "nusw",
        "landingpad",
        "x",
    ];
    const VALUE_SUFFIXES: [&str; 14] = [
        ",",
        ")",
        "(",
        "\n",
        " ]",
        " =",
        " to ",
        " unwind ",
        " syncscope",
        " unordered",
        " monotonic",
        " acq",
        " release",
        " seq_cst",
    ];
    TYPE_PREFIXES.contains(&previous_word)
        || before.ends_with('(')
        || is_inside('{', '}')
        || before.ends_with(", ") && is_inside('(', ')')
        || previous_word != "label" && !VALUE_SUFFIXES.iter().any(|suffix| after.starts_with(suffix))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sigils_in_strings_and_comments_are_ignored() {
        let text = "call void @\"a b\"(ptr %x) #3, !dbg !12 \"@no;\" ; @no\n#dbg_value(@g.1)";
        let actual: Vec<_> = tokenize(text).map(|(_, token)| token).collect();
        use Token::*;
        let expected = [
            Global("\"a b\""),
            Local("x"),
            AttributeGroup(3),
            Node(12),
            Quoted("\"@no;\""),
            Comment,
            Global("g.1"),
        ];
        assert_eq!(actual, expected);
    }

    #[test]
    fn escaping_round_trips() {
        for name in ["plain", "a \"b\"\\", "größe", "1st"] {
            assert_eq!(unescape(&escape(name)).unwrap(), name);
        }
    }

    /// In each line `%0` is a type and every other number is a value.
    #[test]
    fn numbered_types_are_distinguished_from_numbered_values() {
        let function = "define %0 @f(ptr byval(%0) %1, %0 %2, %0 noundef %3) {
  %4 = alloca %0, align 8
  %5 = load %0, ptr %1, align 8
  %6 = getelementptr inbounds nuw %0, ptr %4, i64 %1, i32 2
  %7 = getelementptr [4 x %0], ptr %4, i64 %1
  %8 = alloca { i32, %0, i32 }, i32 %1
  store %0 %5, ptr %4
  %9 = add nuw i32 %1, %2
  %10 = phi %0 [ %5, %11 ], [ poison, %12 ]
  %13 = call %0 (ptr, %0, ...) %6(ptr %4, %0 %5)
  %14 = load atomic i32, ptr %4 monotonic, align 4
  %15 = zext i32 %9 to i64
  switch i32 %9, label %11 [
    i32 1, label %12
  ]
  ret %0 %10
}";
        for (range, token) in tokenize(function) {
            if let Token::Local(name) = token {
                let context = &function[range.start.saturating_sub(20)..range.end];
                assert_eq!(is_in_type_position(function, range), name == "0", "{context}");
            }
        }
    }
}
