//! A great many settle windows fall due at once, as after a write pause.

use crate::cache::{Cache, Fill, Finding, Invalidation, Read, Reading};
use crate::in_memory::Server;
use crate::tags;
use crate::ttl::Lifetime;
use rand::SeedableRng;
use rand::rngs::StdRng;

const WINDOWS: u32 = 20_000;

struct Node {
    cache: Cache,
    server: Server,
}

impl Node {
    fn pass(&mut self, time: u64) {
        self.server.now += time;
        self.cache.clock.set(self.server.now);
    }

    /// Reads the key, which is also its tag, and fills it on a miss. Returns whether it was a hit.
    fn get(&mut self, name: &[u8]) -> bool {
        let key = &mut self.server.key(name);
        let Ok(Reading::Answered(answer)) = self.cache.read(key, &Read::default()) else {
            panic!("no answer");
        };
        let Some(token) = answer.token else { return answer.status().has_value() };
        let (finding, tag_hashes) =
            (Finding::Value(name, Lifetime::default()), tags::hash(name).to_le_bytes().to_vec());
        self.cache
            .fill(key, &Fill { finding, token: Some(&token.text()[..]), since: None, tag_hashes })
            .unwrap();
        false
    }

    fn records(&mut self) -> usize {
        self.cache.take_deferred().unwrap_or_default().replicate.len()
    }
}

#[test]
fn they_end_a_few_at_a_time_and_meanwhile_serve_nothing_old_and_block_no_fill() {
    let mut node =
        Node { cache: Cache::new(StdRng::seed_from_u64(1)), server: Server::at(1 << 40) };
    node.pass(0);
    for tag in 0..WINDOWS {
        node.cache.invalidate_tag(&tag.to_le_bytes(), Invalidation { soft: 0, settle: 1000 });
    }
    let names = [7, WINDOWS / 2, WINDOWS - 1].map(u32::to_le_bytes);
    assert!(names.iter().all(|name| !node.get(name) && node.get(name)));
    node.records();

    node.pass(1000);
    let mut ended = 0;
    for name in names {
        assert!(!node.get(&name), "a value outlasts its settle window");
        assert!(node.get(&name) || node.get(&name), "it cannot be cached again");
        let records = node.records();
        assert!(records < 200, "{records} in one read");
        ended += records;
    }
    for _ in 0..10 {
        node.cache.tick_as_primary(true);
        let records = node.records();
        assert!(records < WINDOWS as usize / 4, "{records} in one tick");
        ended += records;
    }
    assert!(ended >= WINDOWS as usize);
    assert!(names.iter().all(|name| node.get(name)), "a window ends twice");
}
