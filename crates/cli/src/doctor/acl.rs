//! Whether a user may do what the clients do. The server judges each call, by ACL DRYRUN.

use super::finding::Findings;
use crate::keyspace::pattern_under;
use crate::nodes::{Connection, Fields, accepted, field};
use crate::shell::word;
use crate::text::printable;
use anyhow::Result;
use redis::{Value, cmd};

/// Each with arguments enough for the server to find its key. No cache works without these.
const NEEDED: [&str; 6] = [
    "guard.get KEY",
    "guard.setjitter KEY value",
    "guard.setnull KEY",
    "guard.invalidate KEY",
    "guard.unlock KEY token",
    "guard.renew KEY token 1s",
];
const NEEDED_IN_A_CLUSTER: [&str; 2] = ["cluster slots", "cluster nodes"];
const NEEDED_WITH_A_FILTER: [&str; 2] = ["guard.bfadd KEY id", "guard.bfcheck KEY id"];
/// An application that uses no replica, follower, put, tag or lock can do without these.
const USUAL: [&str; 6] = [
    "guard.await KEY 1s",
    "guard.checkpoint",
    "guard.get_ro KEY",
    "guard.invalidatetag tag",
    "guard.lock KEY 1s",
    "guard.verify KEY token",
];
/// A user with the first builds its own filter, which the clients begin with the second.
const RESERVE: &str = "guard.bfreserve KEY 0.01 1";
const CLAIM: &str = "guard.bfclaim KEY 0.01 1 EVERY 1d";
const INTERNAL: [&str; 2] = ["guard.apply KEY record", "guard.applytag record"];
/// For asking about a command alone.
const ANY_KEY: &str = "key";

#[derive(PartialEq)]
enum Verdict {
    Allowed,
    CommandDenied,
    KeyDenied,
}

struct Trial<'a> {
    connection: &'a mut Connection,
    user: &'a str,
}

pub fn check(
    connection: &mut Connection,
    user: &str,
    prefixes: &[String],
    filter_keys: &[String],
    found: &mut Findings,
) -> Result<()> {
    let (name, set_user) = (printable(user), format!("ACL SETUSER {}", word(user)));
    let description: Option<Fields> = connection.call(cmd("ACL").arg("GETUSER").arg(user))?;
    let flags = description.and_then(|it| field::<Vec<String>>(&it, "flags"));
    if !flags.is_some_and(|flags| flags.iter().any(|flag| flag == "on")) {
        found.error(
            "no-user",
            format!("The user {name} is missing or off."),
            format!("Users are not replicated. Make it on each node:\n{set_user} on '>PASSWORD'"),
        );
        return Ok(());
    }
    let (mut needed, mut usual) = (NEEDED.to_vec(), USUAL.to_vec());
    needed.extend(NEEDED_IN_A_CLUSTER.iter().filter(|_| connection.in_cluster));
    if filter_keys.is_empty() { &mut usual } else { &mut needed }.extend(NEEDED_WITH_A_FILTER);

    let mut trial = Trial { connection, user };
    let mut lacking = trial.rules(&needed, '+', &[Verdict::CommandDenied])?;
    lacking.extend(trial.lacking_keys(prefixes, filter_keys)?);
    if !lacking.is_empty() {
        found.error(
            "acl-denies",
            format!("The user {name} would get NOPERM for reads, fills or invalidations."),
            format!("Allow them, in the ACL file too:\n{set_user} {}", lacking.join(" ")),
        );
    }
    let lacking = trial.rules(&usual, '+', &[Verdict::CommandDenied])?;
    if !lacking.is_empty() {
        found.warn(
            "acl-denies",
            format!(
                "The user {name} lacks commands for replicas, followers, tags, locks or filters."
            ),
            format!("Allow those that the application uses:\n{set_user} {}", lacking.join(" ")),
        );
    }
    if trial.judge(RESERVE, ANY_KEY)? != Verdict::CommandDenied
        && trial.judge(CLAIM, ANY_KEY)? == Verdict::CommandDenied
    {
        found.warn(
            "acl-denies",
            format!(
                "The user {name} may build filters, but a cache that has its filter's source \
                 would get NOPERM, and never rebuild it."
            ),
            format!("Allow that, in the ACL file too:\n{set_user} +guard.bfclaim"),
        );
    }
    let excess = trial.rules(&INTERNAL, '-', &[Verdict::Allowed, Verdict::KeyDenied])?;
    if !excess.is_empty() {
        found.warn(
            "acl-too-wide",
            format!(
                "The user {name} may write the module's raw state, as only replication should."
            ),
            format!(
                "Unless it is a migration tool's, forbid that:\n{set_user} {}",
                excess.join(" ")
            ),
        );
    }
    Ok(())
}

impl Trial<'_> {
    /// A rule with this sign for each call that gets one of the verdicts.
    fn rules(&mut self, calls: &[&str], sign: char, verdicts: &[Verdict]) -> Result<Vec<String>> {
        let mut rules = Vec::new();
        for call in calls {
            if verdicts.contains(&self.judge(call, ANY_KEY)?) {
                let is_subcommand = call.starts_with("cluster");
                let name = Vec::from_iter(call.split(' ').take(1 + usize::from(is_subcommand)));
                rules.push(word(format!("{sign}{}", name.join("|"))));
            }
        }
        Ok(rules)
    }

    /// A denied command hides a denied key, so a key is judged by the first call that is allowed.
    fn lacking_keys(&mut self, prefixes: &[String], filter_keys: &[String]) -> Result<Vec<String>> {
        let cached = prefixes.iter().map(|prefix| (format!("{prefix}1"), &**prefix));
        // One rule covers every shard.
        let filters = filter_keys.iter().map(|it| (it.clone(), it.split('{').next().unwrap_or(it)));
        let mut rules = Vec::new();
        for (key, prefix) in cached.chain(filters) {
            let rule = word([b"~", &pattern_under(prefix.as_bytes())[..]].concat());
            let mut verdict = Verdict::CommandDenied;
            for call in NEEDED.iter().chain(&NEEDED_WITH_A_FILTER) {
                if verdict == Verdict::CommandDenied && !rules.contains(&rule) {
                    verdict = self.judge(call, &key)?;
                }
            }
            if verdict == Verdict::KeyDenied {
                rules.push(rule);
            }
        }
        Ok(rules)
    }

    fn judge(&mut self, call: &str, key: &str) -> Result<Verdict> {
        let args = Vec::from_iter(call.split(' ').map(|arg| if arg == "KEY" { key } else { arg }));
        Ok(match self.connection.reply(cmd("ACL").arg("DRYRUN").arg(self.user).arg(args))? {
            Value::Okay => Verdict::Allowed,
            reply => match accepted::<String>(reply)?.ends_with("command") {
                true => Verdict::CommandDenied,
                false => Verdict::KeyDenied,
            },
        })
    }
}
