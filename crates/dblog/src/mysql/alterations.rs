//! Reads the clauses of an ALTER TABLE. One that is not listed here may have done anything.

use super::statements::Action;
use super::tokens::{Input, Name, Token};

/// Each takes one value, and changes no row.
const OPTIONS: &str = "algorithm lock comment auto_increment row_format key_block_size compression \
    encryption encrypted page_compressed stats_persistent stats_auto_recalc stats_sample_pages \
    avg_row_length max_rows min_rows checksum charset collate";

pub fn parse(table: &Name, mut input: Input) -> Vec<(Name, Action)> {
    if input.take("wait") {
        input.next();
    }
    input.take("nowait");
    let (mut actions, mut lists_partitions) = (vec![(table.clone(), Action::Alters)], false);
    for mut clause in input.split(|token| *token == Token::Mark(',')) {
        if lists_partitions && clause.rest.len() == 1 {
            continue;
        }
        lists_partitions = clause.has("partition");
        let whole = clause;
        match parse_clause(&mut clause) {
            Some(found) => actions.extend(found.into_iter().map(|action| (table.clone(), action))),
            // RENAME, EXCHANGE and CONVERT name a second table.
            None => {
                let names =
                    whole.names_after("table to as rename").into_iter().chain([table.clone()]);
                actions.extend(names.map(|name| (name, Action::Replaces)));
            }
        }
    }
    actions
}

fn parse_clause(input: &mut Input) -> Option<Vec<Action>> {
    let mut options = *input;
    if has_only_options(&mut options) {
        return Some(Vec::new());
    }
    let column = |name: &str| Action::ReplacesColumn(name.to_owned());
    let Token::Word(verb) = input.next()? else { return None };
    Some(match &*verb.to_lowercase() {
        "add" if input.take("system") => return None,
        "add" => Vec::from_iter(cascades(*input).then_some(Action::Cascades)),
        // REORGANIZE loses the rows that fit no new partition.
        "drop" | "truncate" | "reorganize" if input.take("partition") => vec![Action::RemovesSome],
        "analyze" | "check" | "optimize" | "rebuild" | "coalesce" if input.take("partition") => {
            vec![]
        }
        "partition" | "remove" | "force" | "alter" | "disable" | "enable" => vec![],
        "drop" if input.take("index key primary foreign check constraint") => vec![],
        "rename" if input.take("index key") => vec![],
        "drop" if input.take("system period") => return None,
        "drop" => {
            input.skip("column if exists");
            vec![column(input.word()?)]
        }
        "rename" if input.take("column") => {
            input.skip("if exists");
            let old = input.word()?;
            input.take("to");
            vec![column(old), column(input.word()?)]
        }
        verb @ ("modify" | "change") => {
            input.skip("column if exists");
            let old = input.word()?;
            let new = if verb == "change" { input.word()? } else { old };
            match old.eq_ignore_ascii_case(new) {
                true => vec![Action::Retypes(old.to_owned(), column_type(input)?)],
                false => vec![column(old), column(new)],
            }
        }
        _ => return None,
    })
}

fn has_only_options(input: &mut Input) -> bool {
    loop {
        input.take("default");
        let is_engine = input.take("engine");
        if !(is_engine || input.take(OPTIONS) || (input.take("character") && input.take("set"))) {
            return input.rest.is_empty();
        }
        input.take_mark('=');
        let value = input.next().and_then(Token::name);
        if is_engine && !value.is_some_and(|engine| engine.eq_ignore_ascii_case("innodb")) {
            return false;
        }
    }
}

/// With its sizes, and without an enum's labels.
fn column_type(input: &mut Input) -> Option<String> {
    let base = input.word()?.to_lowercase();
    let mut sizes = Vec::new();
    while input.take_mark(if sizes.is_empty() { '(' } else { ',' }) {
        let Some(Token::Word(size)) = input.next() else { break };
        sizes.push(&**size);
    }
    Some(if sizes.is_empty() { base } else { format!("{base}({})", sizes.join(",")) })
}

pub fn cascades(input: Input) -> bool {
    input
        .rest
        .windows(3)
        .any(|it| it[0].is("on") && it[1].is("delete update") && it[2].is("cascade set"))
}
