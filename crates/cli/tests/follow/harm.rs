//! What the follower must never do to a database, a key or a connection that is not its own.

use crate::stage::{ORDERS, Stage, either, numbers, runs_on};
use crate::support::run;
use test_databases::Brand;
use testkit::{Server, eventually, skip, sleep_ms};

const BY_USER: &str = "--table orders --prefix order: --id user_id";
const WRITES: &str = "UPDATE orders SET note = 'a'; DELETE FROM orders";
const GENERATED: &str = "ALTER TABLE orders ADD twice int GENERATED ALWAYS AS (user_id * 2)";

fn stage_on_postgres_18(server: &Server) -> Option<Stage> {
    let mut stage = runs_on(&[Brand::Postgres]).then(|| Stage::new(server, &[], ORDERS))?;
    if stage.sql.value("SHOW server_version_num").as_str() < "18" {
        skip("all", "it needs PostgreSQL 18");
        return None;
    }
    stage.use_flags(BY_USER);
    Some(stage)
}

#[test]
fn a_virtual_column_is_kept_out_of_the_replica_identity() {
    let server = Server::start();
    let Some(mut stage) = stage_on_postgres_18(&server) else { return };
    stage.sql.run(GENERATED);
    stage.run_as_admin("--setup").failed("USING INDEX").failed("nothing was created");
    stage.sql.run(WRITES);
    stage.sql.run(
        "ALTER TABLE orders ALTER user_id SET NOT NULL;
         CREATE UNIQUE INDEX logged ON orders (id, user_id);
         ALTER TABLE orders REPLICA IDENTITY USING INDEX logged;
         INSERT INTO orders (id, user_id) VALUES (1, 7)",
    );
    let follower = stage.set_up_and_follow();
    follower.catch_up();
    stage.redis.fill("order:7");
    stage.sql.run(WRITES);
    follower.catch_up();
    assert_eq!(stage.redis.cached("order:7"), "");
}

#[test]
fn a_stored_column_fails_no_write_whenever_it_is_added() {
    let server = Server::start();
    let Some(mut stage) = stage_on_postgres_18(&server) else { return };
    stage.sql.run(format!("{GENERATED} STORED"));
    let follower = stage.set_up_and_follow();
    stage.sql.run(format!("{} STORED; {WRITES}", GENERATED.replace("twice", "again")));
    follower.catch_up();

    // As after an upgrade to 18.
    stage.sql.run("ALTER PUBLICATION redis_guard_orders SET (publish_generated_columns = none)");
    follower.await_log("writes to public.orders are failing");
    stage.set_up();
    stage.sql.run(WRITES);
}

#[test]
fn a_table_whose_writes_have_come_to_fail_is_taken_out_of_the_publication() {
    if !runs_on(&[Brand::Postgres]) {
        return;
    }
    let server = Server::start();
    let mut stage = Stage::new(&server, &[], ORDERS);
    stage.use_flags(BY_USER);
    let follower = stage.set_up_and_follow();
    let is_18 = stage.sql.value("SHOW server_version_num").as_str() >= "18";
    stage.sql.run(if is_18 { GENERATED } else { "ALTER TABLE orders REPLICA IDENTITY NOTHING" });
    follower.wait("health says so", || {
        follower.get("/health").contains("DROP TABLE ONLY public.orders lets them")
    });
    assert!(stage.sql.try_rows(WRITES).is_err());

    stage.sql.run("GRANT CREATE ON DATABASE shop TO guard; ALTER PUBLICATION redis_guard_orders OWNER TO guard");
    follower.await_log("so it has run");
    stage.sql.run(WRITES);
    assert!(!follower.catches_up());
}

/// The trigger stands for any cause that the follower's own checks do not foresee.
#[test]
fn a_statement_of_the_set_up_is_undone_if_writes_then_fail() {
    if !runs_on(&[Brand::Postgres]) {
        return;
    }
    let server = Server::start();
    let mut stage = Stage::new(&server, &[], ORDERS);
    stage.sql.run(
        "CREATE FUNCTION spoil() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
             ALTER TABLE orders REPLICA IDENTITY NOTHING; END $$;
         CREATE EVENT TRIGGER spoil ON ddl_command_end WHEN TAG IN ('CREATE PUBLICATION')
             EXECUTE FUNCTION spoil()",
    );
    stage.run_as_admin("--setup").failed("cannot delete from table");
    assert_eq!(stage.sql.value("SELECT count(*) FROM pg_publication"), "0");
    stage.sql.run(WRITES);
}

#[test]
fn psqls_variables_for_tls_are_honoured_or_refused() {
    if !runs_on(&[Brand::Postgres]) {
        return;
    }
    let server = Server::start();
    let stage = Stage::new(&server, &[], ORDERS);
    stage.set_up();
    let check = |query: &str, variable, value| {
        let url = stage.database.url("guard") + query;
        run(stage.command(&url, "--check").env(variable, value), "")
    };
    check("", "PGSSLMODE", "verify-full").failed("cannot connect");
    check("", "PGSSLMODE", "strict").failed("PGSSLMODE");
    check("", "PGCHANNELBINDING", "require").failed("does not support TLS");
    check("", "PGSSLCRL", "revoked.pem").failed("cannot honour");
    check("?sslmode=disable", "PGSSLMODE", "verify-full").succeeded("ready");
}

#[test]
fn removing_a_follower_deletes_no_key_but_its_own_filter() {
    let server = Server::start();
    let mut stage = Stage::new(&server, &[], ORDERS);
    for (write, kind) in [
        (&["ZADD", "orders", "1", "a"][..], "zset"),
        (&["GUARD.BFADD", "orders", "1"], "guard-flt"),
    ] {
        stage.redis.call(&["DEL", "orders"]);
        stage.redis.call(write);
        stage.set_up();
        eventually("it is removed", || {
            stage.run_as_admin("--remove").text.contains("gone from Redis")
        });
        assert_eq!(stage.redis.call(&["TYPE", "orders"]), kind);
    }
}

#[test]
fn a_writable_replica_is_refused_and_gets_no_heartbeat() {
    if !runs_on(&[Brand::MySql, Brand::MariaDb]) {
        return;
    }
    let server = Server::start();
    let (mut stage, follower) = Stage::simple(&server);
    let port = testkit::free_port();
    stage.sql.run(match stage.database.brand {
        Brand::MariaDb => format!(
            "CHANGE MASTER TO master_host = '127.0.0.1', master_port = {port};
             SET GLOBAL gtid_slave_pos = '7-7-7'"
        ),
        _ => {
            format!("CHANGE REPLICATION SOURCE TO source_host = '127.0.0.1', source_port = {port}")
        }
    });
    follower.await_log("is a replica");
    let beat = "SELECT beat FROM redis_guard_heartbeat";
    let last = stage.sql.value(beat);
    stage.run("").failed("is a replica");
    stage.run_as_admin("--check").failed("RESET REPLICA ALL");
    assert_eq!(stage.sql.value(beat), last);

    stage.sql.run("RESET REPLICA ALL");
    stage.sql.try_rows("GRANT SLAVE MONITOR ON *.* TO guard").ok();
    follower.catch_up();
}

#[test]
fn wal_is_released_though_no_session_lasts_as_long_as_it_is_kept() {
    if !runs_on(&[Brand::Postgres]) {
        return;
    }
    let server = Server::start();
    let mut stage = Stage::new(&server, &[], ORDERS);
    stage.use_file("keep_log = '3s'\n[[cache]]\ntable = 'orders'\nprefix = 'order:'");
    let follower = stage.set_up_and_follow();
    let end = stage.sql.value("SELECT pg_current_wal_insert_lsn()");
    let is_released = format!("SELECT confirmed_flush_lsn > '{end}' FROM pg_replication_slots");
    follower.wait("the release", || {
        stage.redis.call(&["CLIENT", "KILL", "TYPE", "normal"]);
        sleep_ms(1500);
        stage.sql.value(&is_released) == "t"
    });
}

#[test]
fn wide_rows_do_not_pile_up_while_redis_is_paused() {
    let server = Server::start();
    let table =
        format!("CREATE TABLE orders (id int PRIMARY KEY, note {})", either("text", "longtext"));
    let mut stage = Stage::new(&server, &[], &table);
    let follower = stage.set_up_and_follow();
    let before = follower.peak_mib();
    follower.process.signal("STOP");
    for id in 0..200 {
        stage.sql.run(format!("INSERT INTO orders VALUES ({id}, repeat('x', 1000000))"));
    }
    stage.redis.call(&["CLIENT", "PAUSE", "2000", "WRITE"]);
    follower.process.signal("CONT");
    follower.catch_up();
    assert!(stage.redis.passes("orders", "199"));
    match follower.peak_mib().zip(before) {
        Some((after, before)) => assert!(after - before < 60.0, "{before} MiB, then {after}"),
        None => skip("the memory", "it needs /proc"),
    }
}

#[test]
fn a_build_holds_up_no_schema_change_and_misses_no_row_that_moves() {
    let server = Server::start();
    let table = "CREATE TABLE orders (day date, place int, id text, PRIMARY KEY (day, place))";
    let mut stage = Stage::new(&server, &[], &format!("{table}; {}", numbers(300)));
    // More than the sockets' buffers hold.
    stage.sql.run(
        "INSERT INTO orders SELECT '2026-01-02', a.n * 300 + b.n, concat(repeat('x', 300), a.n * 300 + b.n)
         FROM numbers a, numbers b",
    );
    stage.use_flags("--table orders --prefix order: --filter orders --id ${id:exact}");
    let follower = stage.set_up_and_follow();
    let mut monitor = server.connect();
    monitor.call("MONITOR");
    stage.redis.call(&["DEL", "orders"]);
    while !monitor.receive().to_string().contains("BFLOAD") {}
    // The scan stands still with Redis, and the follower's own session outlasts that.
    stage.redis.call(&["CLIENT", "PAUSE", "60000", "WRITE"]);
    drop(monitor);

    stage.sql.run(either("SET lock_timeout = '3s'", "SET lock_wait_timeout = 3"));
    stage.sql.run("ALTER TABLE orders ADD extra int; UPDATE orders SET day = '2026-01-01' WHERE place = 89999");
    stage.redis.call(&["CLIENT", "UNPAUSE"]);
    follower.catch_up();
    let mut places = (0..90_000).step_by(997).chain([19_999, 20_000, 89_999]);
    assert!(
        places.all(|place| stage.redis.passes("orders", &format!("{}{place}", "x".repeat(300))))
    );
}

#[test]
fn no_published_table_fails_its_writes_though_it_has_no_id_or_is_no_longer_followed() {
    if !runs_on(&[Brand::Postgres]) {
        return;
    }
    let server = Server::start();
    let (mut stage, follower) = Stage::simple(&server);
    stage.sql.run(
        "ALTER PUBLICATION redis_guard_orders OWNER TO guard;
         CREATE TABLE old (id int PRIMARY KEY); CREATE TABLE older (id int PRIMARY KEY);
         ALTER PUBLICATION redis_guard_orders ADD TABLE old",
    );
    for table in ["old", "orders"] {
        stage.sql.run(format!("ALTER TABLE {table} DROP CONSTRAINT {table}_pkey"));
        follower.await_log(&format!("writes to public.{table} were failing"));
        stage.sql.run(format!("DELETE FROM {table}"));
    }
    stage.sql.run("ALTER TABLE orders ADD PRIMARY KEY (id); ALTER PUBLICATION redis_guard_orders ADD TABLE older");
    stage.set_up();
    assert_eq!(stage.sql.run("SELECT tablename FROM pg_publication_tables"), [["orders"]]);
    follower.catch_up();
}

#[test]
fn failing_writes_are_relieved_while_redis_is_down() {
    if !runs_on(&[Brand::Postgres]) {
        return;
    }
    let mut server = Server::start();
    let (mut stage, follower) = Stage::simple(&server);
    stage.sql.run("ALTER PUBLICATION redis_guard_orders OWNER TO guard");
    server.kill();
    follower.await_log("trying again");
    stage.sql.run("ALTER TABLE orders DROP CONSTRAINT orders_pkey");
    follower.await_log("writes to public.orders were failing");
    stage.sql.run("DELETE FROM orders");
}
