//! What one id may look like. An export's markup takes too many forms to list, so this lists what
//! is known to be an id.

use crate::text::printable;
use anyhow::{Result, bail};
use regex::Regex;
use std::net::Ipv4Addr;
use std::sync::LazyLock;

/// What keys, addresses, paths, dates and base64 are written with.
const PUNCTUATION: &str = "-_.:@/+=";
const LONGEST_ID: usize = 512;

/// `\w` takes in the accents and other marks of every script.
static FOREIGN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!(r"[^\w{}]", regex::escape(PUNCTUATION))).expect("a valid pattern")
});
/// With a fraction, an exponent or grouped digits.
static FORMATTED_NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^-?[0-9]+((\.[0-9]+)?[eE]\+[0-9]+|\.[0-9]+|(\.[0-9]{3})+)$")
        .expect("a valid pattern")
});

/// Without the spaces around it, or the byte-order mark that joined files have in the middle.
pub fn trimmed(cell: &[u8]) -> &[u8] {
    if is_whole_number(cell) {
        return cell;
    }
    let is_padding = |letter: char| letter.is_whitespace() || letter == '\u{feff}';
    str::from_utf8(cell).map_or(cell, |text| text.trim_matches(is_padding).as_bytes())
}

pub fn is_whole_number(id: &[u8]) -> bool {
    matches!(id.strip_prefix(b"-").unwrap_or(id), digits @ [_, ..] if digits.iter().all(u8::is_ascii_digit))
}

/// For one that is no whole number.
pub fn ensure_text_id(id: &[u8]) -> Result<()> {
    let problem = match str::from_utf8(id).map(|text| (text, FOREIGN.find(text))) {
        Err(_) => "is not UTF-8: save the file as UTF-8".to_owned(),
        Ok((_, Some(found))) if found.as_str() == "\t" => {
            "has a tab: pick a field with --column".to_owned()
        }
        Ok((_, Some(found))) if found.as_str().contains(char::is_control) => {
            "has a control character: save the file as UTF-8 text".to_owned()
        }
        Ok((_, Some(found))) => format!(
            "has {}, but a bare id has only letters, digits and {PUNCTUATION}",
            excerpt(found.as_str().as_bytes())
        ),
        Ok((text, _)) if !text.contains(char::is_alphanumeric) => {
            "has no letter or digit".to_owned()
        }
        Ok((text, _)) if text.starts_with('.') || text.ends_with('.') => {
            "starts or ends with a point, as the parts of a broken line do".to_owned()
        }
        Ok((text, _)) if text.trim_end_matches('=').contains('=') => {
            "has = inside it, as a name with its value does".to_owned()
        }
        Ok((text, _)) if text.len() > LONGEST_ID => {
            format!("is over {LONGEST_ID} bytes, as many ids on one line are")
        }
        Ok((text, _)) if FORMATTED_NUMBER.is_match(text) && text.parse::<Ipv4Addr>().is_err() => {
            "is a number that a spreadsheet may have rewritten: export the column as text"
                .to_owned()
        }
        Ok(_) => return Ok(()),
    };
    bail!("{} {problem}", excerpt(id))
}

pub fn excerpt(text: &[u8]) -> String {
    const LONGEST: usize = 100;
    let more = if text.len() > LONGEST { "..." } else { "" };
    format!("\"{}{more}\"", printable(&text[..text.len().min(LONGEST)]))
}
