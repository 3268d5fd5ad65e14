//! A table's name as in SQL, or a pattern for many, such as `shop_*.orders_*`.

use anyhow::{Result, bail, ensure};
use regex::Regex;
use std::sync::LazyLock;
use std::{fmt, str::FromStr};

/// A quoted name, a dot, or anything else.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#""((?:[^"]|"")*)"|`((?:[^`]|``)*)`|(\.)|([^."`]+)|."#).expect("a valid pattern")
});

#[derive(Clone, Debug, PartialEq)]
pub struct TableName {
    text: String,
    pub(crate) schema: Option<Part>,
    pub(crate) table: Part,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Part {
    /// What stands around and between its stars.
    pub pieces: Vec<String>,
    is_quoted: bool,
}

impl FromStr for TableName {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (mut parts, mut expects_name) = (Vec::new(), true);
        for found in TOKEN.captures_iter(text) {
            let group = |index| found.get(index).map(|it| it.as_str());
            let quoted = group(1).map(|it| it.replace("\"\"", "\""));
            match (quoted.or(group(2).map(|it| it.replace("``", "`"))), group(4)) {
                (Some(name), _) if expects_name => parts.push(Part::exactly(&name)),
                (_, Some(bare)) if expects_name => {
                    let pieces = bare.trim().split('*').map(String::from).collect();
                    parts.push(Part { pieces, is_quoted: false });
                }
                _ if group(3).is_some() && !expects_name => {}
                _ => bail!("a table is named as TABLE or SCHEMA.TABLE, with quotes as in SQL"),
            }
            expects_name = !expects_name;
        }
        let (Some(table), false) = (parts.pop(), expects_name) else { bail!("it has no name") };
        // PostgreSQL takes the database's name in front.
        ensure!(parts.len() <= 2, "a table is named as TABLE or SCHEMA.TABLE");
        Ok(Self { text: text.to_owned(), schema: parts.pop(), table })
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.text)
    }
}

impl TableName {
    pub fn is_pattern(&self) -> bool {
        self.schema.iter().chain([&self.table]).any(Part::is_pattern)
    }
}

impl Part {
    pub fn exactly(name: &str) -> Self {
        Self { pieces: vec![name.to_owned()], is_quoted: true }
    }

    pub fn is_pattern(&self) -> bool {
        self.pieces.len() > 1
    }

    /// As PostgreSQL reads a name.
    pub fn folded(&self) -> Self {
        let fold = |it: &String| if self.is_quoted { it.clone() } else { it.to_ascii_lowercase() };
        Self { pieces: self.pieces.iter().map(fold).collect(), is_quoted: true }
    }

    /// For LIKE and GRANT.
    pub fn like(&self) -> String {
        let escaped = |it: &String| it.replace('\\', r"\\").replace('_', r"\_").replace('%', r"\%");
        Vec::from_iter(self.pieces.iter().map(escaped)).join("%")
    }

    pub fn matches(&self, name: &str, ignores_case: bool) -> bool {
        if ignores_case {
            let pieces = self.pieces.iter().map(|it| it.to_lowercase()).collect();
            return Self { pieces, is_quoted: true }.matches(&name.to_lowercase(), false);
        }
        let [first, middle @ .., last] = &self.pieces[..] else { return self.pieces == [name] };
        let rest = name.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
        rest.and_then(|rest| {
            middle.iter().try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1))
        })
        .is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_stands_for_any_text_unless_it_is_quoted() {
        let name: TableName = "Shop_*.ord*_*x".parse().unwrap();
        assert_eq!(name.schema.unwrap().folded().like(), r"shop\_%");
        let matching = ["ord_x", "orders_7x", "ORD_X", "orders7x", "ord_xy", "or"]
            .map(|table| (name.table.matches(table, false), name.table.matches(table, true)));
        assert_eq!(matching[..3], [(true, true), (true, true), (false, true)]);
        assert_eq!(matching[3..], [(false, false); 3]);

        let name: TableName = r#""a.""b".`C*`"#.parse().unwrap();
        assert!(!name.is_pattern() && name.table.folded().matches("C*", false));
        assert!(name.schema.unwrap().matches("a.\"b", false));
    }

    #[test]
    fn what_is_no_name_is_refused() {
        for text in ["", "a.", ".a", "a..b", "\"a", "a`b`", "a.b.c.d"] {
            assert!(text.parse::<TableName>().is_err(), "{text}");
        }
    }
}
