//! The part of a linker script that names input files.

use bstr::ByteSlice;

#[derive(Debug, PartialEq)]
pub enum Command<'data> {
    /// The files of `INPUT` or `STARTUP`, and the script of `INCLUDE`. A file may be `-lname`.
    Input(Vec<&'data [u8]>),
    Group(Vec<&'data [u8]>),
    SearchDirectory(&'data [u8]),
    /// An identifier in any other command. It may name a symbol that the script keeps alive.
    Identifier(&'data [u8]),
}

/// Never fails: syntax errors are left for the host linker to report.
pub fn parse(text: &[u8]) -> Vec<Command<'_>> {
    let mut tokens = Tokens(text);
    let mut commands = Vec::new();
    while let Some(token) = tokens.next() {
        match token {
            b"INPUT" | b"STARTUP" => commands.push(Command::Input(tokens.parse_list())),
            b"INCLUDE" => commands.push(Command::Input(tokens.next().into_iter().collect())),
            b"GROUP" => commands.push(Command::Group(tokens.parse_list())),
            b"SEARCH_DIR" => commands.extend(tokens.parse_list().into_iter().map(Command::SearchDirectory)),
            _ => commands.extend(split_identifiers(token).map(Command::Identifier)),
        }
    }
    commands
}

/// Splits an expression into the tokens that may be symbol names.
pub fn split_identifiers(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let is_separator = |byte: &u8| byte.is_ascii() && !byte.is_ascii_alphanumeric() && !b"_.$".contains(byte);
    text.split(is_separator).filter(|token| !token.is_empty())
}

struct Tokens<'data>(&'data [u8]);

impl<'data> Tokens<'data> {
    /// Returns the items of the next parenthesized list, flattening nested lists.
    fn parse_list(&mut self) -> Vec<&'data [u8]> {
        let mut tokens = Vec::new();
        let mut depth = 0;
        for token in self {
            match token {
                b"(" => depth += 1,
                b")" if depth <= 1 => break,
                b")" => depth -= 1,
                b"," | b"AS_NEEDED" => {}
                token => tokens.push(token),
            }
        }
        tokens
    }

    fn take_until(&mut self, skip: usize, end: &str) -> &'data [u8] {
        let (token, rest) = self.0[skip..].split_once_str(end).unwrap_or((&self.0[skip..], b""));
        self.0 = rest;
        token
    }
}

impl<'data> Iterator for Tokens<'data> {
    type Item = &'data [u8];

    fn next(&mut self) -> Option<Self::Item> {
        let is_separator = |byte: &u8| byte.is_ascii_whitespace() || b"(),;\"".contains(byte);
        loop {
            self.0 = self.0.trim_ascii_start();
            match self.0 {
                [] => return None,
                [b'/', b'*', ..] => self.take_until(2, "*/"),
                [b'#', ..] => self.take_until(1, "\n"),
                [b'"', ..] => return Some(self.take_until(1, "\"")),
                text => {
                    let length = text.iter().position(is_separator).unwrap_or(text.len()).max(1);
                    self.0 = &text[length..];
                    return Some(&text[..length]);
                }
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inputs_parse_with_comments_quotes_and_crlf() {
        let script = b"/* GROUP(no.a) */\r\nGROUP ( a.a ,\t\"b c.a\"\r\n AS_NEEDED(-lm) )\r\nkept=main;";
        let group = Command::Group(vec![b"a.a", b"b c.a", b"-lm"]);
        assert_eq!(parse(script), [group, Command::Identifier(b"kept"), Command::Identifier(b"main")]);
    }
}
