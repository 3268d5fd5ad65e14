//! Keys that keep a server at `maxmemory`, so that whatever a test stores evicts something.

use crate::{Server, Setting, eventually};

pub const MAXMEMORY: usize = 16 << 20;
const VALUE_BYTES: usize = 16_000;
const BATCH: usize = 100;
const SELECT: &str = "SELECT 15";
/// Under `volatile-ttl`, leases and locks go before the ballast, and lasting values after it.
const TTL_MS: &[u8] = b"1800000";

/// Fills a primary that has an eviction policy among its settings, until it evicts.
pub fn fill_memory(server: &Server) {
    if !server.settings().has(Setting::Eviction) || !server.is_primary() {
        return;
    }
    let mut admin = server.connect();
    // Out of sight of KEYS and DBSIZE, but for a cluster, which has one database.
    admin.call(SELECT);
    let is_here = |name: &String| !admin.call(format!("EXISTS {name}")).is_error();
    let name = (0..100).map(|tag| format!("{{ballast{tag}}}")).find(is_here).expect("it has slots");
    let make = [format!("SETRANGE {name} {VALUE_BYTES} x"), format!("DUMP {name}")];
    let dump = admin.pipeline(make)[1].bytes();
    admin.call(format!("DEL {name}"));

    let is_lfu = server.settings().eviction_policy().is_some_and(|name| name.ends_with("lfu"));
    let coldest: [&[u8]; 2] = if is_lfu { [b"FREQ", b"0"] } else { [b"IDLETIME", b"1000000"] };
    let (evicted, mut numbers) = (admin.info_int("evicted_keys"), 0..);
    eventually("the server evicts", || {
        for number in numbers.by_ref().take(BATCH) {
            let key = format!("{name}:{number}");
            let restore = [b"RESTORE", key.as_bytes(), TTL_MS, &dump, b"REPLACE"];
            admin.send_args(&[&restore[..], &coldest].concat());
        }
        (0..BATCH).for_each(|_| assert_eq!(admin.receive(), "OK"));
        admin.info_int("evicted_keys") > evicted
    });
}

/// Its digest would take longer than most tests.
pub fn discard(server: &Server) {
    if server.settings().has(Setting::Eviction) {
        let mut admin = server.connect();
        if admin.call(SELECT) == "OK" {
            admin.call("FLUSHDB");
        }
    }
}
