//! A `guard.policies` document. One that is accepted must mean the same as GUARD.POLICY prints it,
//! and must carry a read, a failed load and a fill.

#![no_main]

use rand::SeedableRng;
use rand::rngs::StdRng;
use redis_guard::engine::entry::Entry;
use redis_guard::engine::read::Request;
use redis_guard::engine::ttl::Lifetime;
use redis_guard::engine::zone::{Gate, Zone};
use redis_guard::engine::zones::Zones;
use redis_guard::engine::{FOREVER, Millis, policy};
use serde_json::json;

const NOW: Millis = 1 << 41;

fn use_zone(zone: &mut Zone, key: &[u8]) {
    let (mut entry, mut rng) = (Entry::default(), StdRng::seed_from_u64(0));
    for gate in [Gate::Absent, Gate::MayExist] {
        let Ok(passage) = zone.admit(key, gate, None, NOW, &mut rng) else { continue };
        let request = Request { fresh_only: false, lease: None, passage, caller: None };
        if let Some(token) = zone.lease(&mut entry, &request, true, NOW, &mut rng).token {
            assert!(zone.release(&mut entry, token, Some(0), NOW));
        }
    }
    let lifetime = Lifetime { ttl: None, jitter: None, stale: None, early: None };
    let value = zone.value_content(lifetime, NOW, &mut rng);
    for content in [value, zone.null_content(None, false, NOW)] {
        assert!((NOW + 1..=FOREVER).contains(&content.until()));
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let policies = match policy::decode(bytes).and_then(|text| policy::parse(&text)) {
        Ok(policies) => policies,
        Err(why) => return assert!(!why.contains(['\r', '\n']), "{why:?}"),
    };
    for policy in policies.values() {
        let printed = json!({ "": policy }).to_string();
        let again = policy::parse(&printed).expect("a printed policy is accepted");
        // A share may come back one step of an f64 away.
        assert_eq!((again[""].ttl, again[""].jitter), (policy.ttl, policy.jitter));
        assert_eq!((again[""].stale, again[""].lease), (policy.stale, policy.lease));
    }
    let (prefixes, mut zones) = (Vec::from_iter(policies.keys().cloned()), Zones::default());
    zones.reload(policies);
    for prefix in prefixes {
        assert_eq!(zones.of(prefix.as_bytes()).prefix, prefix);
        let key = format!("{prefix}{{7}}:1234");
        use_zone(zones.of(key.as_bytes()), key.as_bytes());
    }
    zones.advance(NOW);
    zones.advance(NOW + 86_400_000);
});
