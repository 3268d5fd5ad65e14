//! Splits SQL into words, names and marks.

use regex::Regex;
use std::sync::LazyLock;

#[derive(Clone, Debug, PartialEq)]
pub enum Token {
    Word(String),
    /// In backticks. Or in double quotes, which make a name or a string as the session likes.
    Quoted(String),
    Text,
    Mark(char),
}

/// A session decides whether a backslash escapes. The server runs what is in `/*! … */`, and blanks
/// the `!` in its log where it did not.
static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    [(r"\\", r"|\\."), ("", "")].map(|(special, escape)| {
        let dropped = r"\s+|/\*M?!\d*|\*/|/\*.*?\*/|(?:--[\s\x00-\x1f]|#)[^\n]*";
        let (text, either) =
            (format!("[^'{special}]|''{escape}"), format!(r#"[^"{special}]|""{escape}"#));
        let kept = format!(
            r#"('(?:{text})*')|`((?:[^`]|``)*)`|"((?:{either})*)"|([\w$[^\x00-\x7f]]+)|(.)"#
        );
        Regex::new(&format!("(?s){dropped}|{kept}")).expect("a valid pattern")
    })
});

/// Each way in which the server may have read it.
pub fn readings(sql: &str, is_mariadb: bool) -> Vec<Vec<Token>> {
    let sql = if is_mariadb { sql.into() } else { sql.replace("/*M!", "/* ") };
    let patterns = &PATTERNS[..if sql.contains('\\') { 2 } else { 1 }];
    let read = |pattern: &Regex| {
        let token = |found: regex::Captures| {
            let (group, text) =
                found.iter().enumerate().skip(1).find_map(|(at, it)| Some((at, it?.as_str())))?;
            Some(match group {
                1 => Token::Text,
                2 => Token::Quoted(text.replace("``", "`")),
                3 => Token::Quoted(text.replace("\"\"", "\"")),
                4 => Token::Word(text.to_owned()),
                _ => Token::Mark(text.chars().next()?),
            })
        };
        Vec::from_iter(pattern.captures_iter(&sql).filter_map(token))
    };
    let is_closed =
        |tokens: &Vec<Token>| !tokens.iter().any(|it| matches!(it, Token::Mark('\'' | '"' | '`')));
    patterns.iter().map(read).filter(is_closed).collect()
}

impl Token {
    /// Whether it is one of these keywords, which spaces part.
    pub fn is(&self, keywords: &str) -> bool {
        matches!(self, Self::Word(word) if keywords.split(' ').any(|it| it.eq_ignore_ascii_case(word)))
    }

    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Word(name) | Self::Quoted(name) => Some(name),
            _ => None,
        }
    }
}

/// A table's, or a function's.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Name {
    pub schema: String,
    pub table: String,
}

/// What is left of a statement.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub rest: &'a [Token],
    /// The session's current database.
    pub schema: &'a str,
}

impl<'a> Input<'a> {
    pub fn next(&mut self) -> Option<&'a Token> {
        self.rest.split_off_first()
    }

    /// Takes one of these keywords, if it is next.
    pub fn take(&mut self, keywords: &str) -> bool {
        self.rest.first().is_some_and(|token| token.is(keywords)) && self.next().is_some()
    }

    pub fn take_mark(&mut self, mark: char) -> bool {
        self.rest.first() == Some(&Token::Mark(mark)) && self.next().is_some()
    }

    pub fn skip(&mut self, keywords: &str) {
        while self.take(keywords) {}
    }

    pub fn has(&self, keywords: &str) -> bool {
        self.rest.iter().any(|token| token.is(keywords))
    }

    pub fn word(&mut self) -> Option<&'a str> {
        self.rest.first()?.name().inspect(|_| _ = self.next())
    }

    pub fn name(&mut self) -> Option<Name> {
        let first = self.word()?;
        let (schema, table) =
            if self.take_mark('.') { (first, self.word()?) } else { (self.schema, first) };
        Some(Name { schema: schema.to_owned(), table: table.to_owned() })
    }

    /// All that could be a name in it.
    pub fn names(mut self) -> Vec<Name> {
        let mut names = Vec::new();
        while !self.rest.is_empty() {
            match self.name() {
                Some(name) => names.push(name),
                None => _ = self.next(),
            }
        }
        names
    }

    /// The names that stand right after one of these keywords.
    pub fn names_after(self, keywords: &str) -> Vec<Name> {
        let starts = (0..self.rest.len()).filter(|at| self.rest[*at].is(keywords));
        starts.filter_map(|at| Self { rest: &self.rest[at + 1..], ..self }.name()).collect()
    }

    /// Split at each such token that is outside all brackets.
    pub fn split(self, is_separator: impl Fn(&Token) -> bool) -> Vec<Self> {
        let mut depth = 0;
        let pieces = self.rest.split(|token| {
            depth += i32::from(*token == Token::Mark('(')) - i32::from(*token == Token::Mark(')'));
            depth == 0 && is_separator(token)
        });
        pieces.map(|rest| Self { rest, ..self }).collect()
    }
}
