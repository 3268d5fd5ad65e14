//! Text that a shell will read: completions, and names in the commands that we suggest.

use crate::report;
use crate::text::printable;
use anyhow::Result;
use clap_complete::Shell;

pub fn print_completions(shell: Shell, mut command: clap::Command) -> Result<()> {
    // The library's script for bash completes no subcommand's options if the name has a hyphen.
    let name = command.get_name().to_owned();
    let stand_in = if shell == Shell::Bash { name.replace('-', "_") } else { name.clone() };
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, &stand_in, &mut script);
    report::write(String::from_utf8(script)?.replace(&stand_in, &name).as_bytes())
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
        let names: [&[u8]; 7] = [
            b"order:1",
            b"",
            b"a b;$(id)`id`*!",
            b"it's",
            b"\\x41",
            b"\x1b[2J\n\xffa",
            "é{3}".as_bytes(),
        ];
        for name in names {
            let word = word(name);
            assert!(!word.contains(char::is_control), "{word}");
            let echo = Command::new("bash").args(["-c", &format!("printf %s {word}")]).output();
            assert_eq!(echo.unwrap().stdout, name, "{word}");
        }
    }
}
