//! An id pattern: a regular expression that matches whole ids with one table lookup a byte.
//!
//! Compiling runs on the server's main thread, so its cost is bounded for each pattern and for the
//! whole document.

use regex_automata::dfa::{Automaton, StartKind, dense};
use regex_automata::nfa::thompson::{self, WhichCaptures};
use regex_automata::{Anchored, Input};
use regex_syntax::ast::{self, Ast, Flag};
use regex_syntax::hir::{Hir, Look, translate::TranslatorBuilder};
use serde::{Deserialize, Serialize, Serializer};
use std::collections::HashMap;
use std::sync::Arc;

const LONGEST_SOURCE: usize = 512;
const NFA_BYTES: usize = 64 << 10;
const TABLE_BYTES: usize = 256 << 10;
/// For the sets of states that a table is worked out from.
const SCRATCH_BYTES: usize = 256 << 10;
/// Of all the different patterns of a document.
const DOCUMENT_TABLE_BYTES: usize = 1 << 20;
/// Longer ids match no pattern, which bounds the time that one match can take.
const LONGEST_ID: usize = 4096;

type Table = dense::DFA<Vec<u32>>;

#[derive(Debug, Deserialize)]
#[serde(from = "String")]
pub struct Pattern {
    source: String,
    /// `None` until it is compiled.
    table: Option<Arc<Table>>,
}

impl Pattern {
    pub fn matches(&self, id: &[u8]) -> bool {
        let input = Input::new(id).anchored(Anchored::Yes);
        let is_match = |table: &Arc<Table>| matches!(table.try_search_fwd(&input), Ok(Some(_)));
        id.len() <= LONGEST_ID && self.table.as_ref().is_some_and(is_match)
    }
}

impl From<String> for Pattern {
    fn from(source: String) -> Self {
        Self { source, table: None }
    }
}

impl Serialize for Pattern {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        self.source.serialize(out)
    }
}

/// Compiles a document's patterns, each once however many policies have it.
#[derive(Default)]
pub struct Compiler {
    tables: HashMap<String, Arc<Table>>,
    bytes: usize,
}

impl Compiler {
    pub fn compile(&mut self, pattern: &mut Pattern) -> Result<(), String> {
        if !self.tables.contains_key(&pattern.source) {
            let table = table_of(parse(&pattern.source)?)?;
            self.bytes += table.memory_usage();
            if self.bytes > DOCUMENT_TABLE_BYTES {
                return Err(format!(
                    "takes the document's patterns past {DOCUMENT_TABLE_BYTES} bytes when compiled"
                ));
            }
            self.tables.insert(pattern.source.clone(), Arc::new(table));
        }
        pattern.table = self.tables.get(&pattern.source).cloned();
        Ok(())
    }
}

fn unusable(why: impl std::fmt::Display) -> String {
    format!("is not a usable pattern: {why}")
}

fn parse(source: &str) -> Result<Hir, String> {
    if source.len() > LONGEST_SOURCE {
        return Err(format!("is longer than {LONGEST_SOURCE} bytes"));
    }
    let mut parser = ast::parse::ParserBuilder::new().nest_limit(32).build();
    let syntax = parser.parse(source).map_err(|error| unusable(error.kind()))?;
    ast::visit(&syntax, CaseFolding::default())?;
    let mut translator = TranslatorBuilder::new().unicode(false).utf8(false).build();
    translator.translate(source, &syntax).map_err(|error| unusable(error.kind()))
}

fn table_of(pattern: Hir) -> Result<Table, String> {
    if pattern.properties().look_set().contains_word_unicode() {
        return Err(unusable("a word boundary must be ASCII, as it is without the flag u"));
    }
    let too_big = |limit| {
        unusable(format!(
            "it exceeds the size limit of {limit} bytes when compiled; use smaller counts"
        ))
    };
    let whole = Hir::concat(vec![pattern, Hir::look(Look::End)]);
    let config = thompson::Config::new().utf8(false).which_captures(WhichCaptures::None);
    let mut compiler = thompson::Compiler::new();
    let nfa = compiler.configure(config.nfa_size_limit(Some(NFA_BYTES))).build_from_hir(&whole);
    let config = dense::Config::new()
        .start_kind(StartKind::Anchored)
        .accelerate(false)
        .dfa_size_limit(Some(TABLE_BYTES))
        .determinize_size_limit(Some(SCRATCH_BYTES));
    let table = dense::Builder::new()
        .configure(config)
        .build_from_nfa(&nfa.map_err(|_| too_big(NFA_BYTES))?);
    table.map_err(|_| too_big(TABLE_BYTES))
}

/// Finds what may fold the case of a Unicode class, which visits each of up to a million characters.
#[derive(Default)]
struct CaseFolding {
    ignores_case: bool,
    is_unicode: bool,
    has_class: bool,
}

impl ast::Visitor for CaseFolding {
    type Output = ();
    type Err = String;

    fn visit_pre(&mut self, part: &Ast) -> Result<(), String> {
        let flags = match part {
            Ast::Flags(set) => Some(&set.flags),
            Ast::Group(group) => group.flags(),
            _ => None,
        };
        let turns_on = |flag| flags.is_some_and(|flags| flags.flag_state(flag) == Some(true));
        self.ignores_case |= turns_on(Flag::CaseInsensitive);
        self.is_unicode |= turns_on(Flag::Unicode);
        self.has_class |= matches!(part, Ast::ClassUnicode(_) | Ast::ClassBracketed(_));
        Ok(())
    }

    fn finish(self) -> Result<(), String> {
        match self.ignores_case && self.is_unicode && self.has_class {
            true => Err(unusable("with both the flags i and u, it can have no [...] or \\p class")),
            false => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compiled(source: &str) -> Result<Pattern, String> {
        let mut pattern = Pattern::from(source.to_owned());
        Compiler::default().compile(&mut pattern).map(|()| pattern)
    }

    #[test]
    fn usual_patterns_match_whole_ids() {
        for (source, real, bogus) in [
            (r"[1-9]\d{0,8}", "1001", "1001x"),
            ("a|ab", "ab", "abb"),
            (r"^\d+?$", "12", "x12"),
            (
                r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
                "123E4567-e89b-12d3-a456-426614174000",
                "123e4567",
            ),
            (r"[\w.+-]{1,64}@[\w.-]{1,255}", "a.b@example.org", "a.b"),
            (r"(?u)[à-ÿa-z]{1,32}", "café", "CAFÉ"),
            (r"(?iu)café\d+", "CAFÉ1", "cafe1"),
        ] {
            let pattern = compiled(source).unwrap();
            assert!(
                pattern.matches(real.as_bytes()) && !pattern.matches(bogus.as_bytes()),
                "{source}"
            );
        }
    }

    #[test]
    fn costly_patterns_are_refused() {
        for (source, why) in [
            (&*format!("(?iu){}", r"\p{Any}{0}".repeat(50)), "flags i and u"),
            (r"(?u:(?i:[\x00-\x{10FFFF}]{0}))", "flags i and u"),
            (r"[ab]*a[ab]{900}", "when compiled"),
            (r"(.*a){400}", "when compiled"),
            (r"(?u)\bx", "word boundary"),
        ] {
            assert!(compiled(source).unwrap_err().contains(why), "{source}");
        }
    }

    #[test]
    fn a_document_pays_once_for_a_pattern_and_has_a_limit() {
        let mut compiler = Compiler::default();
        let mut compile = |count: usize| compiler.compile(&mut format!("[a-y]{{{count}}}z").into());
        assert!((0..500).all(|_| compile(900).is_ok()));
        assert!((400..900).find_map(|count| compile(count).err()).unwrap().contains("document's"));
    }
}
