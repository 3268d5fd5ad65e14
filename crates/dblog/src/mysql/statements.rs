//! Reads what SQL in the log does, and to which tables. What is not listed here is not understood.

use super::alterations;
use super::tokens::{Input, Token};

pub use super::tokens::Name;

/// To make, alter or drop one of these changes no table's rows.
const OTHER_OBJECTS: &str = "view trigger procedure function event package user role server \
    sequence tablespace logfile instance resource reference library";
const TABLE_OBJECTS: &str = "table tables index database schema";
/// Their statements change no rows.
const HARMLESS: &str = "grant revoke flush optimize savepoint release rollback commit begin \
    install uninstall";

#[derive(Debug, PartialEq)]
pub enum Statement {
    /// With no entry, it is harmless.
    Defines(Vec<(Name, Action)>),
    DropsSchema(String),
    /// It changes rows, in a session that logs statements.
    Writes {
        targets: Vec<Name>,
        read: Vec<Name>,
        calls: Vec<Vec<String>>,
    },
    /// DDL that is not understood. It can change only a table that it names.
    Unclear,
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Creates,
    /// In a way that keeps every row as it is.
    Alters,
    /// Gives a column this type, such as `varchar(20)`.
    Retypes(String, String),
    /// Drops a column, or gives its name to another.
    ReplacesColumn(String),
    /// Adds a foreign key that changes rows.
    Cascades,
    RemovesSome,
    Empties,
    Replaces,
}

pub(super) fn parse(mut input: Input) -> Statement {
    let harmless = Statement::Defines(Vec::new());
    let Some(Token::Word(verb)) = input.next() else { return Statement::Unknown };
    let defined = match &*verb.to_lowercase() {
        verb if HARMLESS.split(' ').any(|it| it == verb) => return harmless,
        // MariaDB's ANALYZE UPDATE runs the update.
        "analyze" if input.take("table tables local no_write_to_binlog") => return harmless,
        "analyze" => return parse(input),
        "set" if input.take("password default") => return harmless,
        "set" if input.take("statement") => {
            let settings = input.split(|token| token.is("for"))[0].rest.len();
            input.rest = input.rest.get(settings + 1..).unwrap_or_default();
            return parse(input);
        }
        "rename" if input.take("user") => return harmless,
        "rename" | "repair" => Some(each(input.names(), Action::Replaces)),
        "truncate" => {
            input.take("table");
            input.name().map(|name| each([name], Action::Empties))
        }
        verb @ ("create" | "alter" | "drop") => definition(verb, input),
        verb @ ("insert" | "replace" | "update" | "delete" | "with" | "select" | "do") => {
            return write(verb, input);
        }
        _ => return Statement::Unknown,
    };
    defined.unwrap_or(Statement::Unclear)
}

fn each(names: impl IntoIterator<Item = Name>, action: Action) -> Statement {
    Statement::Defines(names.into_iter().map(|name| (name, action.clone())).collect())
}

fn definition(verb: &str, mut input: Input) -> Option<Statement> {
    let at =
        input.rest.iter().position(|token| token.is(TABLE_OBJECTS) || token.is(OTHER_OBJECTS))?;
    let modifiers = Input { rest: input.rest.split_off(..at)?, ..input };
    let object = input.next()?;
    if object.is(OTHER_OBJECTS) || modifiers.has("temporary") {
        return Some(Statement::Defines(Vec::new()));
    }
    input.skip("if not exists");
    let destroys = verb == "drop" || modifiers.has("replace");
    if object.is("index") {
        return Some(each(input.names_after("on"), Action::Alters));
    }
    if object.is("database schema") {
        return Some(match destroys {
            true => Statement::DropsSchema(input.word()?.to_owned()),
            false => Statement::Defines(Vec::new()),
        });
    }
    if verb == "drop" {
        let names =
            input.split(|token| *token == Token::Mark(',')).into_iter().map(|mut it| it.name());
        return Some(each(names.collect::<Option<Vec<_>>>()?, Action::Empties));
    }
    let table = input.name()?;
    Some(match verb {
        // IGNORE drops the rows that do not fit.
        _ if destroys || modifiers.has("ignore") => {
            each(input.names_after("table").into_iter().chain([table]), Action::Replaces)
        }
        "alter" => Statement::Defines(alterations::parse(&table, input)),
        _ if input.has("select as") && input.has("select table values") => {
            each([table], Action::Replaces)
        }
        _ => {
            let cascades = alterations::cascades(input).then(|| (table.clone(), Action::Cascades));
            Statement::Defines([(table, Action::Creates)].into_iter().chain(cascades).collect())
        }
    })
}

fn write(verb: &str, mut input: Input) -> Statement {
    let whole = input;
    input.skip("low_priority high_priority delayed quick ignore into");
    let only_target = match verb {
        "insert" | "replace" => input.name(),
        "update" => input.name().filter(|_| input.take("set")),
        "delete" if input.take("from") => {
            input.name().filter(|_| input.rest.is_empty() || input.take("where order limit"))
        }
        _ => None,
    };
    let (targets, read) = match only_target {
        Some(target) => (vec![target], input.names_after("from join")),
        None => {
            input = whole;
            (whole.names(), Vec::new())
        }
    };
    let call = |at: usize| match &input.rest[..at] {
        [.., schema, Token::Mark('.'), function] => Some(vec![schema.name()?, function.name()?]),
        [.., function] => Some(vec![function.name()?]),
        [] => None,
    };
    let brackets = (0..input.rest.len()).filter(|at| input.rest[*at] == Token::Mark('('));
    let calls = brackets.filter_map(call).map(|it| it.into_iter().map(String::from).collect());
    Statement::Writes { targets, read, calls: calls.collect() }
}
