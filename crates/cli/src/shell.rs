//! Text that a shell will read: completions, and names in the commands that we suggest.

use crate::report;
use crate::text::printable;
use anyhow::Result;

pub fn print_completions(shell: clap_complete::Shell, mut command: clap::Command) -> Result<()> {
    let (name, mut script) = (command.get_name().to_owned(), Vec::new());
    clap_complete::generate(shell, &mut command, name, &mut script);
    report::write(&script)
}

/// One word that bash and zsh read back as these bytes, and that is safe to show. A shell has no
/// way to pass a NUL.
pub fn word(name: impl AsRef<[u8]>) -> String {
    let name = name.as_ref();
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-+.,:/@".contains(byte);
    let shown = printable(name);
    if !name.is_empty() && name.iter().all(is_plain) {
        shown
    } else if shown.as_bytes() == name && !shown.contains('\'') {
        format!("'{shown}'")
    } else {
        let spelt = |byte: &u8| match is_plain(byte) {
            true => char::from(*byte).to_string(),
            false => format!("\\x{byte:02x}"),
        };
        format!("$'{}'", String::from_iter(name.iter().map(spelt)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::process::Command;

    #[test]
    fn bash_reads_a_word_back_as_the_name() {
        let names: [&[u8]; 7] =
            [b"order:1", b"", b"a b;$(id)`id`*!", b"it's", b"\\x41", b"\x1b[2J\n\xffa", "é{3}".as_bytes()];
        for name in names {
            let word = word(name);
            assert!(!word.contains(char::is_control), "{word}");
            let echo = Command::new("bash").args(["-c", &format!("printf %s {word}")]).output();
            assert_eq!(echo.unwrap().stdout, name, "{word}");
        }
    }
}
