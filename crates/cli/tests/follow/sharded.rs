//! Many tables behind one cache and one filter.

use crate::stage::{Stage, either};
use crate::support::{cli, run};
use testkit::Server;

fn table(name: &str, id: u32) -> String {
    format!(
        "CREATE TABLE {name} (id int PRIMARY KEY, note text); INSERT INTO {name} (id) VALUES ({id})"
    )
}

#[test]
fn a_pattern_feeds_one_filter_across_schemas_and_takes_in_later_tables() {
    let server = Server::start();
    let mut stage = Stage::new(&server, &[], "CREATE SCHEMA part_a; CREATE SCHEMA part_b");
    let tables = [
        ("part_a.orders_0", 1),
        ("part_a.orders_1", 2),
        ("part_b.orders_0", 3),
        ("part_b.other", 4),
    ];
    tables.iter().for_each(|(name, id)| drop(stage.sql.run(table(name, *id))));
    stage.use_flags("--table part_*.orders_* --prefix order: --filter orders");
    stage.set_up();
    let script =
        stage.run("--check").failed(either("may not read", "may not see every table")).text;
    crate::setup::run_script(&mut stage, &script);
    let follower = stage.follow();
    follower.catch_up();
    let passing = |stage: &mut Stage| {
        Vec::from_iter((1..9).filter(|id| stage.redis.passes("orders", &id.to_string())))
    };
    assert_eq!(passing(&mut stage), [1, 2, 3]);
    let load = format!("load copy --from {} --table part_*.orders_*", stage.database.admin_url());
    run(&mut cli(&server.url(), &load), "").succeeded("3 ids");

    stage.redis.fill("order:1 order:2 order:3");
    stage.sql.run("UPDATE part_b.orders_0 SET note = 'new'; TRUNCATE part_a.orders_1");
    follower.catch_up();
    assert_eq!(stage.redis.cached("order:1 order:2 order:3"), "order:1");

    stage.sql.run(table("part_b.orders_1", 5));
    if either(true, false) {
        follower.await_log("lacks a table, part_b.orders_1");
        assert_eq!(stage.redis.gate("orders", "5"), "OPEN");
        stage.set_up();
    }
    follower.catch_up();
    assert_eq!(passing(&mut stage), [1, 3, 5]);
    assert_eq!(follower.repairs(), either(2.0, 1.0), "{}", follower.log());

    stage.sql.run("CREATE TABLE part_b.orders_notes (name char(1))");
    follower.await_log("part_b.orders_notes has no column id");
    stage.sql.run(
        "DROP TABLE part_b.orders_notes; ALTER TABLE part_b.other RENAME TO ".to_owned()
            + either("orders_2", "part_b.orders_2"),
    );
    stage.set_up();
    follower.catch_up();
    assert_eq!(passing(&mut stage), [1, 3, 4, 5]);
}

#[test]
fn a_list_is_followed_and_several_servers_are_refused() {
    let server = Server::start();
    let mut stage = Stage::new(&server, &[], &[table("north", 1), table("south", 2)].join(";"));
    let cache = "[[cache]]\ntable = ['north', 'south']\nprefix = 'order:'\nfilter = 'orders'\n";
    stage.use_file(&format!("{cache}database = 'mysql://guard@other/shop'"));
    stage.run("--check").failed("line 7").failed("a follower reads one server");

    stage.use_file(cache);
    let follower = stage.set_up_and_follow();
    stage.sql.run("INSERT INTO south (id) VALUES (3)");
    follower.catch_up();
    assert_eq!(
        ["1", "2", "3", "4"].map(|id| stage.redis.passes("orders", id)),
        [true, true, true, false]
    );
}
