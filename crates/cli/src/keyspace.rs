//! The keys that the module and the follower make, and a scan for those under a prefix.

use redis::{Cmd, cmd};

/// As TYPE names a marker, a lease, or a value with metadata.
pub const ENTRY_TYPE: &str = "guard-ent";
pub const FILTER_TYPE: &str = "guard-flt";
/// Of the keys that hold a follower's place in its log.
pub const POSITION_PREFIX: &str = "redis-guard:follow:";
const KEYS_A_SCAN: usize = 1000;

/// A position is a plain string, which the module would take for a cached value.
pub fn is_position(key: &[u8]) -> bool {
    key.starts_with(POSITION_PREFIX.as_bytes())
}

/// One step of a scan for the keys under a prefix.
pub fn scan(prefix: &[u8], cursor: u64) -> Cmd {
    let mut scan = cmd("SCAN");
    scan.arg(cursor).arg(("MATCH", pattern_under(prefix), "COUNT", KEYS_A_SCAN));
    scan
}

/// As SCAN and ACLs spell it.
pub fn pattern_under(prefix: &[u8]) -> Vec<u8> {
    let escaped = |it: &u8| br"*?[]\".contains(it).then_some(b'\\').into_iter().chain([*it]);
    prefix.iter().flat_map(escaped).chain([b'*']).collect()
}
