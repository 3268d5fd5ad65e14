//! One key of every type, in every state. None of it runs out for a century.

use guard_engine::Millis;
use guard_engine::entry::{Content, Entry};
use guard_engine::lease::Lease;
use guard_engine::record::Record;
use guard_engine::tags::{self, Stamp, Tags};
use guard_engine::token::Token;
use testkit::Connection;

pub type Args = Vec<Vec<u8>>;

pub const HOLDER: Token = Token { series: 0x1111, holder: 0x2220 };
const FAR_FUTURE: Millis = 5_000_000_000_000;

pub struct Specimen {
    pub key: &'static str,
    pub commands: Vec<Args>,
}

pub fn split(line: &str) -> Args {
    line.split_whitespace().map(|word| word.as_bytes().to_vec()).collect()
}

pub fn shown(args: &Args) -> String {
    let words = args.iter().map(|arg| arg[..arg.len().min(200)].escape_ascii().to_string());
    words.collect::<Vec<_>>().join(" ")
}

impl Specimen {
    /// `@` stands for the key, and semicolons separate commands.
    fn by(key: &'static str, script: &str) -> Self {
        Self { key, commands: script.replace('@', key).split(';').map(split).collect() }
    }

    /// No command makes a lease or a back-off that lasts so long.
    fn applied(key: &'static str, entry: Entry) -> Self {
        let mut command = split(&format!("GUARD.APPLY {key}"));
        command.push(Record::Entry(entry).encode());
        let hashes = ["a", "b"].map(|tag| tags::hash(tag.as_bytes()).to_le_bytes()).concat();
        command.extend(entry.body_parts(hashes, b"value".to_vec()));
        Self { key, commands: vec![command] }
    }

    pub fn make(&self, client: &mut Connection) {
        self.commands.iter().for_each(|command| client.send_args(command));
        for command in &self.commands {
            let reply = client.receive();
            assert!(!reply.is_error(), "{}: {reply}", shown(command));
        }
    }
}

pub fn of_every_version() -> Vec<Specimen> {
    all().into_iter().chain(tagged()).chain(marked()).chain([feed()]).collect()
}

/// Of format version 3.
pub fn feed() -> Specimen {
    let cache = r#"{"prefixes":["order:"],"ids":"[0-9]+","tagged_prefixes":["list:"],"spare":["order:x"],"filter":"orders","shards":4}"#;
    Specimen::by("feed", &format!(r#"GUARD.FEEDSET @ {{"name":"f","caches":[{cache}]}}"#))
}

/// The time of every specimen's mark.
pub const MARKED_AT: Millis = 1_700_000_000_000;

/// Filters that need format version 2. Each holds the ids 1 to 3.
pub fn marked() -> Vec<Specimen> {
    let reserve = "GUARD.BFRESERVE @ 1e-6 2 TOKEN t";
    let marked = format!(
        "{reserve}; GUARD.BFLOAD @ t 1 2; GUARD.BFCOMMIT @ t; GUARD.BFMARK @ {MARKED_AT} TRUST 36500d; GUARD.BFADD @ 3"
    );
    vec![
        Specimen::by("marked", &marked),
        Specimen::by("marked-suspended", &format!("{marked}; GUARD.BFSUSPEND @")),
        Specimen::by("marked-rebuilding", &format!("{marked}; {reserve}; GUARD.BFLOAD @ t 1")),
    ]
}

/// Entries that need format version 2. Each has the tags `a` and `b`.
pub fn tagged() -> Vec<Specimen> {
    let tags = Some(Tags { stamp: Stamp { epoch: 0x7777, sequence: 5 }, count: 2 });
    let entry = |content| Entry { content, tags, ..Entry::default() };
    let fresh = entry(Content::Value { fresh_until: FAR_FUTURE, until: FAR_FUTURE, early: 1000 });
    let outdated = entry(Content::Outdated { since: 1000, until: FAR_FUTURE });
    let lease = Some(Lease::after(None, HOLDER, 1000, FAR_FUTURE));
    vec![
        Specimen::applied("tagged", fresh),
        Specimen::applied("tagged-null", entry(Content::Null { until: FAR_FUTURE })),
        Specimen::applied(
            "tagged-refreshing",
            Entry { lease, settle_until: Some(FAR_FUTURE), ..outdated },
        ),
    ]
}

/// Those of format version 1.
pub fn all() -> Vec<Specimen> {
    let held = Lease::after(None, HOLDER, 1000, FAR_FUTURE);
    let lapsed =
        Lease { held_until: None, late_until: Some(FAR_FUTURE), released: Some(0x3330), ..held };
    let stale = Content::Value { fresh_until: 1000, until: FAR_FUTURE, early: 0 };
    let nothing = Entry::default();
    let load = |recipe: &str| {
        let ids: Vec<String> = (1..=40).map(|id| id.to_string()).collect();
        // A COMPACT layer at a low rate is padded, and would have little but bits to damage.
        let rate = if recipe.contains("COMPACT") { 0.05 } else { 1e-6 };
        format!("GUARD.BFRESERVE @ {rate} {recipe} TOKEN t; GUARD.BFLOAD @ t {}", ids.join(" "))
    };
    let build = |recipe: &str| format!("{}; GUARD.BFCOMMIT @ t", load(recipe));
    vec![
        Specimen::by("plain", "GUARD.SETJITTER @ value 36500d 0"),
        Specimen::by("lock", "GUARD.LOCK @ 36500d TOKEN t"),
        Specimen::by("fresh", "GUARD.SETJITTER @ value 36500d 0 STALE 1h EARLY 1m"),
        Specimen::by("endless", "GUARD.SETJITTER @ value 36500d 0 STALE FOREVER"),
        Specimen::by("soft", "GUARD.SETJITTER @ value 36500d 0; GUARD.INVALIDATE @ SOFT 36000d"),
        Specimen::by("null", "GUARD.SETNULL @ 36500d DELETED"),
        Specimen::by("settling", "GUARD.INVALIDATE @ SETTLE 36500d"),
        Specimen::applied("leased", Entry { lease: Some(held), ..nothing }),
        Specimen::applied("lapsed", Entry { lease: Some(lapsed), ..nothing }),
        Specimen::applied("refreshing", Entry { content: stale, lease: Some(held), ..nothing }),
        Specimen::applied("failed", Entry { backoff_until: Some(FAR_FUTURE), ..nothing }),
        Specimen::by("window", "GUARD.THROTTLE @ 10 36500d COST 3; GUARD.THROTTLE @ 10 36500d"),
        Specimen::by("blocked", &build("50")),
        Specimen::by("compact", &build("50 COMPACT")),
        Specimen::by("grown", &build("4")),
        Specimen::by("compact-grown", &build("4 COMPACT EXPANSION 3")),
        Specimen::by("saturated", &build("30 NONSCALING")),
        Specimen::by("trusted", &format!("{} TRUST 36500d", build("50"))),
        Specimen::by("suspended", &format!("{}; GUARD.BFSUSPEND @", build("50"))),
        Specimen::by("building", &load("50")),
        Specimen::by("rebuilding", &format!("{}; {}", build("50"), load("60 COMPACT"))),
    ]
}
