//! What it means for a server, and for a key, to have come through bad input unharmed.

use testkit::{Connection, Reply, Server, eventually};

/// A primary and a replica, whose logs also fail the test after a crash or a caught panic.
pub struct Patient {
    pub client: Connection,
    primary: Server,
    replica: Server,
    pub accepted: usize,
    pub refused: usize,
}

impl Patient {
    pub fn start() -> Self {
        let primary = Server::with(&["--guard.filter-max-bytes", "1mb", "--rdbcompression", "no"]);
        let replica = primary.replica(&[]);
        Self { client: primary.connect(), primary, replica, accepted: 0, refused: 0 }
    }

    pub fn tally(&mut self, reply: &Reply, case: &str) {
        let text = reply.to_string();
        let is_proper = ["-ERR ", "-WRONGTYPE ", "-OOM "].iter().any(|it| text.starts_with(it));
        assert!(!reply.is_error() || (is_proper && !text.contains("internal")), "{case}: {text}");
        *(if reply.is_error() { &mut self.refused } else { &mut self.accepted }) += 1;
    }

    /// The key can be saved and loaded, does its type's job, and can then be saved and loaded again.
    pub fn assert_sound(&mut self, key: &str, case: &str) {
        self.assert_reloads(key, case);
        let (work, last_reply) = match self.client.call(format!("TYPE {key}")).to_string() {
            kind if kind == "guard-flt" => (FILTER_WORK, "[1 1 1]"),
            kind if kind == "guard-win" => (WINDOW_WORK, "[0 0 1000]"),
            kind if kind == "guard-ent" => (ENTRY_WORK, "0"),
            _ => return,
        };
        let replies = self.client.pipeline(work.iter().map(|line| line.replace('@', key)));
        assert!(!replies.iter().any(Reply::is_error), "{case}: {replies:?}");
        assert_eq!(replies[replies.len() - 1], last_reply, "{case}");
        self.assert_reloads(key, case);
    }

    fn assert_reloads(&mut self, key: &str, case: &str) {
        let dump = self.client.call(format!("DUMP {key}"));
        if !dump.is_nil() {
            let restore = [&b"RESTORE"[..], b"copy", b"0", &dump.bytes(), b"REPLACE"];
            assert_eq!(self.client.call_args(&restore), "OK", "{case}");
            assert_eq!(self.client.call("DUMP copy"), dump, "{case}");
        }
    }

    /// The replica has followed, and nothing is still counted once the keys are gone.
    pub fn discharge(mut self) {
        let (accepted, refused) = (self.accepted, self.refused);
        println!("{accepted} accepted, {refused} refused");
        assert!(accepted * 20 > refused && refused * 20 > accepted, "the input is one-sided");
        assert_eq!(self.client.call("CLIENT PAUSE 60000 WRITE"), "OK");
        self.replica.catch_up_with(&self.primary);
        assert_eq!(self.replica.connect().call("DEBUG DIGEST"), self.client.call("DEBUG DIGEST"));
        assert!(!self.replica.log().contains("cannot follow"), "{}", self.replica.log());
        assert_eq!(self.client.info_int("sync_full"), 1);
        self.client.pipeline(["CLIENT UNPAUSE", "FLUSHALL"]);
        for gauge in
            ["guard_filter_bytes", "guard_journal_bytes", "guard_null_markers", "guard_waiters"]
        {
            eventually(&format!("{gauge} is zero"), || self.client.info_int(gauge) == 0);
        }
    }
}

const ENTRY_WORK: &[&str] = &[
    "GUARD.GET_RO @",
    "GUARD.GET @",
    "GUARD.GET @ FRESH",
    "GUARD.RENEW @ 00000000000011110000000000002220 1h",
    "GUARD.UNLOCK @ 00000000000011110000000000002220 BACKOFF 5m",
    "MEMORY USAGE @",
    "GUARD.EXPIREJITTER @ 1h",
    "GUARD.INVALIDATE @ SOFT 1h SETTLE 1h",
    "GUARD.RENEW @ 00000000000011110000000000002220 1h",
];

const FILTER_WORK: &[&str] = &[
    "GUARD.BFINFO @",
    "GUARD.BFCHECK @ a AGE",
    "GUARD.BFMARK @ 1700000000001 TRUST 36500d",
    "GUARD.BFCHECK @ a",
    "GUARD.BFADD @ a b c d e f g h i j k l m n o p",
    "GUARD.INVALIDATE other FILTER @ q",
    "COPY @ copy REPLACE",
    "MEMORY USAGE @",
    "GUARD.BFINFO @",
    "GUARD.BFMEXISTS @ a p q",
];

const WINDOW_WORK: &[&str] = &[
    "GUARD.THROTTLE @ 5 36500d",
    "GUARD.THROTTLE @ 1000000000000000 36500d COST 999",
    "MEMORY USAGE @",
    "GUARD.THROTTLE @ 0 1s COST 1",
];
