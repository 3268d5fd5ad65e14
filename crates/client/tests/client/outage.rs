//! How much of a skewed load stays off the database while Redis is down.

use crate::support::*;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use testkit::Server;

#[tokio::test(flavor = "multi_thread")]
async fn nine_in_ten_skewed_reads_are_served_locally_after_redis_is_killed() {
    const KEYS: u64 = 20_000;
    const READS: usize = 10_000;
    let (mut server, database) = (Server::start(), Database::with_rows(0..KEYS));
    let orders = orders_of(&builder(&server).local_cache(KEYS / 50).connect().await.unwrap());
    // The hottest 1% of keys take 92% of reads. The local cache has room for 2%.
    let mut random = StdRng::seed_from_u64(1);
    let mut next_id = || {
        let among = if random.random_bool(0.92) { KEYS / 100 } else { KEYS };
        random.random_range(0..among)
    };
    for _ in 0..READS / 2 {
        database.get(&orders, next_id()).await.value().unwrap();
    }
    server.kill();
    let before = database.count();
    for _ in 0..READS {
        let id = next_id();
        assert_eq!(database.get(&orders, id).await.value().unwrap().unwrap(), format!("v{id}"));
    }
    let served_locally = READS - (database.count() - before);
    println!("served locally: {served_locally} of {READS}");
    assert!(served_locally * 10 >= READS * 9, "{served_locally} of {READS}");
}
