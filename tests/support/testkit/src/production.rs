//! What each setting does to a server.

use crate::{Server, Setting, Settings, ballast, eventually, skip};
use std::sync::Once;

/// A user for whom no key starts with a capital. If the server or the module took FILTER or WAIT
/// for a key, the command would be refused. The lone `~` is the empty key.
const TESTER: &str = "user tester on >secret ~[^A-Z]* ~ &* +@all";

/// Lines for redis.conf.
pub fn config(settings: Settings) -> String {
    let lines = |(name, setting)| match setting {
        Setting::IoThreads => "io-threads 2\nio-threads-do-reads yes".to_owned(),
        Setting::Aof => "appendonly yes".to_owned(),
        Setting::Lazyfree => {
            ["eviction", "expire", "server-del", "user-del", "user-flush"]
                .map(|event| format!("lazyfree-lazy-{event} yes\n"))
                .concat()
                + "replica-lazy-flush yes"
        }
        // Most tests are over before the tenth of a second in which a cycle would begin.
        Setting::Defrag => "active-defrag-ignore-bytes 1\nactive-defrag-threshold-lower 0\n\
                            active-defrag-cycle-min 5\nactive-defrag-cycle-max 5\nhz 100"
            .to_owned(),
        Setting::Eviction => format!("maxmemory {}\nmaxmemory-policy {name}", ballast::MAXMEMORY),
        Setting::MinReplicas => "min-replicas-to-write 1".to_owned(),
        Setting::Acl => TESTER.to_owned(),
        Setting::Cluster => "cluster-enabled yes".to_owned(),
        Setting::Replica | Setting::Tls => String::new(),
    };
    settings.iter().map(lines).collect::<Vec<_>>().join("\n")
}

/// Adds the user that tests connect as.
pub fn log_in(settings: Settings, url: &str) -> String {
    url.replace("://", if settings.has(Setting::Acl) { "://tester:secret@" } else { "://" })
}

impl Server {
    /// For a test of very many round trips. Where cores are few, Valkey's spinning threads add
    /// milliseconds to each. They will still wake when the server is busy.
    pub fn let_threads_sleep(&self) {
        if self.settings().has(Setting::IoThreads)
            && self.connect().call("CONFIG SET io-threads-always-active no") == "OK"
        {
            skip("io-threads-always-active", "it would slow so many round trips");
        }
    }

    /// With io-threads, Redis 8 can reply before it writes the AOF, whatever `appendfsync` says.
    pub(crate) fn write_what_threads_acknowledged(&self) {
        if self.settings().has(Setting::IoThreads) && self.version().0 >= 8 {
            let mut admin = self.connect();
            assert_eq!(admin.call("CLIENT PAUSE 600000 WRITE"), "OK");
            eventually("the AOF is written", || {
                admin.info_int("aof_enabled") == 0 || admin.info_int("aof_buffer_length") == 0
            });
        }
    }

    /// In redis.conf, these would stop the other builds from starting.
    pub(crate) fn switch_on_what_only_some_builds_have(&self) {
        if self.settings().has(Setting::IoThreads) && self.is_primary() {
            // Valkey otherwise leaves its threads asleep until it is busy. They spin while awake,
            // so replicas are spared this.
            let reply = self.connect().call("CONFIG SET io-threads-always-active yes");
            assert!(reply == "OK" || reply.to_string().contains("Unknown option"), "{reply}");
        }
        if self.settings().has(Setting::Defrag) {
            static SAID: Once = Once::new();
            if self.connect().call("CONFIG SET activedefrag yes").is_error() {
                SAID.call_once(|| skip("defrag", "this build lacks it, so all the tests do"));
            }
        }
    }

    /// Makes it a cluster of one node.
    pub(crate) fn take_every_slot(&self) {
        if self.settings().has(Setting::Cluster) {
            assert_eq!(self.connect().call("CLUSTER ADDSLOTSRANGE 0 16383"), "OK");
            self.await_slots();
        }
    }

    pub(crate) fn await_slots(&self) {
        if self.settings().has(Setting::Cluster) {
            let mut admin = self.connect();
            eventually("the cluster is up", || {
                admin.call("CLUSTER INFO").to_string().contains("cluster_state:ok")
            });
        }
    }

    /// A test that can lose any key at any time calls `fill_memory` itself.
    pub(crate) fn reach_maxmemory(&self) {
        if !self.settings().evicts_any_key() {
            ballast::fill_memory(self);
        }
    }
}
