//! A `guard.policies` document. One that is accepted must mean the same as GUARD.POLICY prints it,
//! and must carry a read, a failed load and a fill.

#![no_main]

use guard_engine::cache::{Cache, Fill, Finding, GateSource, Read, Reading, Release};
use guard_engine::filter::Gate;
use guard_engine::in_memory::Server;
use guard_engine::ttl::Lifetime;
use guard_engine::{Millis, policy};
use rand::SeedableRng;
use rand::rngs::StdRng;
use serde_json::json;
use std::cell::RefCell;

const NOW: Millis = 1 << 41;

thread_local! {
    /// Its tables are too large to make for each input.
    static CACHE: RefCell<Cache> = RefCell::new(Cache::new(StdRng::seed_from_u64(0)));
}

fn use_key(cache: &mut Cache, name: &[u8]) {
    let mut server = Server::at(NOW);
    let keys = &mut server.key(name);
    for gate in [Gate::Absent(0), Gate::MayExist] {
        let read =
            Read { gate: Some(GateSource::Checked(gate)), caller: Some(name), ..Read::default() };
        let Ok(Reading::Answered(answer)) = cache.read(keys, &read) else { panic!("no answer") };
        if let Some(token) = answer.token {
            let release = Release { token: &token.text()[..], backoff: Some(0), batch: None };
            assert_eq!(cache.unlock(keys, &release), Ok(true));
        }
    }
    let marker = Finding::Nothing { ttl: None, deleted: false };
    for finding in [Finding::Value(name, Lifetime::default()), marker] {
        assert_eq!(
            cache.fill(keys, &Fill { finding, token: None, since: None, tag_hashes: Vec::new() }),
            Ok(true)
        );
        let reading = cache.read_only(keys, &Read::default());
        assert!(matches!(reading, Ok(Reading::Answered(answer)) if answer.ms > 0));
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
    CACHE.with_borrow_mut(|cache| {
        let prefixes = Vec::from_iter(policies.keys().cloned());
        cache.policies = Default::default();
        cache.policies.reload(policies);
        cache.clock = Default::default();
        cache.clock.set(NOW);
        for prefix in prefixes {
            assert_eq!(cache.policies.of(prefix.as_bytes()).prefix, prefix);
            use_key(cache, format!("{prefix}{{7}}:1234").as_bytes());
        }
        cache.tick();
        cache.clock.set(NOW + 86_400_000);
        cache.tick();
        cache.take_deferred();
    });
});
