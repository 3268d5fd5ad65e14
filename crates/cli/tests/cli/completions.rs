use crate::support::cli;
use std::process::Command;

fn script(shell: &str) -> String {
    let output = cli("redis://127.0.0.1:1", &format!("completions {shell}")).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn bash_completes_commands_and_their_options() {
    let script = script("bash");
    for (typed, offered) in [
        ("ex", "explain"),
        ("policy ap", "apply"),
        ("policy apply --rew", "--rewrite"),
        ("invalidate --dry", "--dry-run"),
        ("doctor --js", "--json"),
        ("load orders --max", "--max-loss"),
        ("trust orders --sh", "--shards"),
        ("completions zs", "zsh"),
    ] {
        let press_tab = format!(
            r#"{script}
            COMP_WORDS=(redis-guard {typed}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            function=$(complete -p redis-guard | sed 's/.*-F \([^ ]*\).*/\1/')
            $function redis-guard "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"
            echo "${{COMPREPLY[*]}}""#
        );
        let output = Command::new("bash").args(["-c", &press_tab]).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stdout).trim(), offered, "{typed}");
    }
}

#[test]
fn other_shells_get_scripts_of_their_own() {
    for (shell, line) in [("zsh", "#compdef redis-guard"), ("fish", "complete -c redis-guard")] {
        let script = script(shell);
        assert!(script.contains(line) && script.contains("dry-run"), "{shell}");
    }
}
