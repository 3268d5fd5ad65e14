//! `--check`, `--setup` and `--remove`.

use crate::stage::{ORDERS, Stage, either};
use crate::support::run;
use test_databases::PASSWORD;
use testkit::{Server, eventually};

fn objects(stage: &mut Stage) -> String {
    stage.sql.value(either(
        "SELECT (SELECT count(*) FROM pg_publication) + (SELECT count(*) FROM pg_replication_slots)",
        "SELECT count(*) FROM information_schema.tables WHERE table_name LIKE 'redis_guard%'",
    ))
}

/// Runs what `--check` printed, as an administrator would.
pub fn run_script(stage: &mut Stage, text: &str) {
    for statement in text.lines().filter(|line| line.ends_with(';') && !line.starts_with("--")) {
        stage.sql.run(statement);
    }
}

#[test]
fn only_setup_creates_and_it_can_be_repeated_and_undone() {
    let server = Server::start();
    let mut stage = Stage::new(&server, &[], ORDERS);
    stage.run("--check").failed(either("CREATE PUBLICATION", "CREATE TABLE"));
    stage.run("").failed("Run the same command with --setup");
    assert_eq!((objects(&mut stage), stage.redis.call(&["DBSIZE"]).int()), ("0".into(), 0));

    stage.set_up();
    assert_eq!(stage.run_as_admin("--setup").succeeded("").text, "-- The database is ready.\n");
    stage.run("--check").succeeded("The database and Redis are ready");
    let follower = stage.follow();
    follower.catch_up();
    stage.redis.fill("order:1");
    stage.run_as_admin("--remove").failed("is running: stop it first");

    drop(follower);
    eventually("it is removed", || {
        stage.run_as_admin("--remove").text.contains("are gone from Redis")
    });
    stage.run_as_admin("--remove").succeeded("are gone from Redis");
    assert_eq!(objects(&mut stage), "0");
    assert!(stage.redis.call(&["KEYS", "*"]).items() == ["order:1"]);
}

#[test]
fn the_sql_that_check_prints_readies_a_default_server_and_a_bare_user() {
    let server = Server::start();
    let defaults: &[&str] = match crate::stage::brand() {
        test_databases::Brand::Postgres => &[],
        test_databases::Brand::MySql => {
            &["gtid-mode=OFF", "enforce-gtid-consistency=OFF", "binlog-row-metadata=MINIMAL"]
        }
        test_databases::Brand::MariaDb => &["binlog-format=MIXED", "binlog-row-metadata=NO_LOG"],
    };
    let mut stage = Stage::new(
        &server,
        defaults,
        "CREATE TABLE `Odd Name` (`the id` int)".replace('`', either("\"", "`")).as_str(),
    );
    stage.sql.run(either(
        format!("CREATE ROLE bare LOGIN PASSWORD '{PASSWORD}'"),
        format!("CREATE USER bare IDENTIFIED BY '{PASSWORD}'; GRANT SELECT ON shop.* TO bare"),
    ));
    let table = either("\"Odd Name\"", "`Odd Name`");
    stage.use_file(&format!(
        "[[cache]]\ntable = '{table}'\nprefix = 'o:'\nid = 'the id'\nfilter = 'odd'"
    ));
    let as_bare = |stage: &Stage, flags| stage.command(&stage.database.url("bare"), flags);

    run(&mut as_bare(&stage, "--setup"), "").failed("nothing was created");
    assert_eq!(objects(&mut stage), "0");
    let script = run(&mut as_bare(&stage, "--check"), "").failed("may not read the log").text;
    run_script(&mut stage, &script);
    run(&mut as_bare(&stage, "--check"), "").succeeded("ready");

    let follower = crate::stage::Follower::start(as_bare(&stage, "--listen 127.0.0.1:0"));
    follower.catch_up();
    stage.sql = stage.database.connect();
    stage.sql.run(format!(
        "INSERT INTO {table} VALUES (1); UPDATE {table} SET {} = 2",
        either("\"the id\"", "`the id`")
    ));
    follower.catch_up();
    assert!(stage.redis.passes("odd", "2"));
    assert_eq!(follower.repairs(), 1.0);
}

#[test]
fn a_redis_that_cannot_be_used_is_named() {
    let server = Server::start();
    let mut stage = Stage::new(&server, &[], ORDERS);
    stage.set_up();
    stage.redis.call(&["SET", "orders", "mine"]);
    stage.run("").failed("orders holds a string, not a filter");

    let replica = server.replica(&[]);
    stage.url = replica.url();
    stage.run("--check").failed("must be a primary");
}

#[test]
fn an_old_module_is_refused() {
    let mut server = Server::start();
    let stage = Stage::new(&server, &[], ORDERS);
    stage.set_up();
    if server.downgrade() {
        stage.run("").failed("upgrade the module first");
        stage.run("--check").failed("upgrade the module first");
    }
}
