//! Names and numbers as people read them, and durations as they type them.

use std::time::Duration;

/// Ends a name that is not shown whole.
pub const CUT: &str = "…";

/// Escapes whatever could steer a terminal or is not UTF-8. Different names stay different.
pub fn printable(name: impl AsRef<[u8]>) -> String {
    let chunks = name.as_ref().utf8_chunks();
    let escaped: String = chunks
        .flat_map(|chunk| {
            [chunk.valid().escape_debug().to_string(), chunk.invalid().escape_ascii().to_string()]
        })
        .collect();
    escaped.replace("\\\"", "\"").replace("\\'", "'")
}

/// An error with its causes. A server's message may quote anything.
pub fn one_line(error: &anyhow::Error) -> String {
    let mut line = error.to_string();
    for cause in error.chain().skip(1).map(ToString::to_string) {
        // Some libraries' errors quote their causes already.
        if !line.contains(&cause) {
            line = format!("{line}: {cause}");
        }
    }
    line.replace(char::is_control, " ")
}

pub fn grouped(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

/// Rounded up below one, so that a rare event does not show as none.
pub fn per_second(rate: f64) -> String {
    grouped(if rate < 1.0 { rate.ceil() } else { rate.round() } as u64)
}

/// As the module's commands take it.
pub fn milliseconds(duration: Duration) -> String {
    format!("{}ms", duration.as_millis())
}

pub fn positive_duration(text: &str) -> Result<Duration, &'static str> {
    const CENTURY: Duration = Duration::from_secs(36_500 * 86_400);
    humantime::parse_duration(text)
        .ok()
        .filter(|duration| (Duration::from_millis(1)..=CENTURY).contains(duration))
        .ok_or("expected a duration from 1ms to 36500d, such as 250ms, 1.5s, 5m or 24h")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_cause_is_given_once() {
        let error = anyhow::anyhow!("refused").context("I/O: refused").context("cannot\nconnect");
        assert_eq!(one_line(&error), "cannot connect: I/O: refused");
    }

    #[test]
    fn only_what_cannot_be_shown_is_escaped() {
        assert_eq!(printable("order:\"é\":'注文'"), "order:\"é\":'注文'");
        assert_eq!(printable(b"\x1b[2J\n\xff"), r"\u{1b}[2J\n\xff");
        assert_eq!(printable("\u{9b}\u{202e}"), r"\u{9b}\u{202e}");
        assert_eq!(printable(r#"\xff\""#), r#"\\xff\\""#);
    }
}
