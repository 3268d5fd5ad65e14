//! Replicas: those that a test starts, and the follower that the settings give every primary.

use crate::server::load_line;
use crate::{Server, Setting, ballast, eventually, module_path};
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::MutexGuard;

impl Server {
    /// A replica of this server, already in step with it.
    pub fn replica(&self, args: &[&str]) -> Self {
        self.replica_with_library(module_path(), args)
    }

    /// The same, with another build of the module.
    pub fn replica_with_library(&self, library: &Path, args: &[&str]) -> Self {
        let config = format!("{}\nreplicaof 127.0.0.1 {}", load_line(library), self.port);
        // It follows a cluster's node from outside, so that it can be read and promoted as usual.
        let replica = Self::launch(&config, args, self.settings().without(&[Setting::Cluster]));
        replica.catch_up_with(self);
        // WAIT, FAILOVER and Sentinel must find no replica but the test's own.
        let follower = self.follower().take();
        if let Some(follower) = follower {
            drop(follower);
            let mut admin = self.connect();
            eventually("the follower is gone", || admin.info_int("connected_slaves") == 1);
        }
        self.await_writable();
        replica
    }

    pub fn catch_up_with(&self, primary: &Server) {
        let (mut ours, mut theirs) = (self.connect(), primary.connect());
        eventually("the replica is linked", || ours.info("master_link_status") == "up");
        let offset = theirs.info_int("master_repl_offset");
        eventually("the replica has caught up", || ours.info_int("slave_repl_offset") >= offset);
    }

    /// A replica can be linked a moment before its primary has it online.
    pub fn await_replica(&self) {
        let mut admin = self.connect();
        eventually("a replica is online", || admin.call("WAIT 1 100") == "1");
    }

    /// This replica goes on answering everyone, but cannot reach its primary.
    pub fn cut_link(&self) {
        let mut admin = self.connect();
        assert_eq!(admin.call("CONFIG SET masteruser nobody masterauth wrong"), "OK");
        assert_eq!(admin.call("CLIENT KILL TYPE master"), "1");
    }

    pub fn mend_link(&self) {
        let forget = ["CONFIG", "SET", "masteruser", "", "masterauth", ""];
        assert_eq!(self.connect().call_args(&forget), "OK");
    }

    pub fn is_primary(&self) -> bool {
        self.connect().info("role") == "master"
    }

    /// Panics unless this replica holds exactly what its primary does. Returns their digest.
    #[track_caller]
    pub fn assert_same_as(&self, primary: &Server) -> String {
        let mut admin = primary.connect();
        // The pause also stops keys from expiring.
        assert_eq!(admin.call("CLIENT PAUSE 60000 WRITE"), "OK");
        self.catch_up_with(primary);
        let digest = admin.call("DEBUG DIGEST");
        if self.connect().call("DEBUG DIGEST") != digest {
            let (theirs, ours) = (primary.describe_keys(), self.describe_keys());
            let lacks = Vec::from_iter(theirs.difference(&ours));
            let adds = Vec::from_iter(ours.difference(&theirs));
            panic!("the replica lacks {lacks:?} and adds {adds:?}");
        }
        assert_eq!(admin.call("CLIENT UNPAUSE"), "OK");
        digest.to_string()
    }

    fn describe_keys(&self) -> BTreeSet<String> {
        let mut admin = self.connect();
        let mut keys = BTreeSet::from([admin.call("INFO keyspace").to_string()]);
        for key in admin.call("KEYS *").items() {
            let [kind, digest] =
                ["TYPE", "DEBUG DIGEST-VALUE"].map(|it| admin.call(format!("{it} {key}")));
            keys.insert(format!("{key} {kind} {digest}"));
        }
        keys
    }

    fn follower(&self) -> MutexGuard<'_, Option<Box<Server>>> {
        self.follower.lock().expect("no thread panicked")
    }

    pub(crate) fn start_follower(&self) {
        let settings = self.settings();
        let wants_one = settings.has(Setting::Replica) || settings.has(Setting::MinReplicas);
        if wants_one && self.is_primary() {
            let follower = self.replica(&[]);
            // The test may want to save, or to sync another replica.
            let mut admin = self.connect();
            eventually("the sync's child has ended", || {
                admin.info_int("rdb_bgsave_in_progress") == 0
            });
            *self.follower() = Some(Box::new(follower));
        }
    }

    pub(crate) fn await_follower(&self) {
        if self.follower().is_some() {
            self.await_writable();
        }
    }

    pub(crate) fn compare_follower(&self) {
        let follower = self.follower().take();
        if let Some(follower) = follower {
            ballast::discard(self);
            follower.assert_same_as(self);
        }
    }

    /// A replica can be linked a moment before its primary counts it.
    pub(crate) fn await_writable(&self) {
        if self.settings().has(Setting::MinReplicas) && self.is_primary() {
            let mut admin = self.connect();
            eventually("a replica counts", || admin.info_int("min_slaves_good_slaves") > 0);
        }
    }
}
