//! Nothing keeps a follower stuck: it goes on, or says which cache it cannot follow.

use crate::stage::{Follower, ORDERS, SIMPLE, Stage, brand, either, numbers, runs_on};
use crate::support::{cli, run};
use test_databases::{Brand, PASSWORD};
use testkit::Server;

#[test]
fn one_caches_trouble_is_told_and_stops_no_other_even_at_a_restart() {
    let server = Server::start();
    let items = "CREATE TABLE items (id int PRIMARY KEY, user_id int)".to_owned()
        + either(" PARTITION BY RANGE (id)", "");
    let mut stage = Stage::new(&server, &[], &format!("{ORDERS}; {items}"));
    stage.use_file(
        "[[cache]]\ntable = 'orders'\nprefix = 'order:'\nfilter = 'orders'
         [[cache]]\ntable = 'items'\nprefix = 'item:'\nfilter = 'items'\ntags = ['u:$user_id']\ntagged_prefixes = ['list:']",
    );
    let mut follower = stage.set_up_and_follow();
    stage.sql.run(either(
        "CREATE TABLE few PARTITION OF items DEFAULT",
        "ALTER TABLE items ENGINE = MEMORY",
    ));
    for id in ["1", "2"] {
        follower.await_log("cannot follow item:");
        stage.sql.run(format!("INSERT INTO orders (id) VALUES ({id})"));
        assert!(!follower.catches_up());
        follower.wait("the other cache", || stage.redis.gate("orders", id) == "MAYBE");
        assert_eq!(stage.redis.gate("items", "9"), "OPEN");
        let health = follower.get("/health");
        assert!(
            health.starts_with("HTTP/1.1 503") && health.contains(either("user_id", "MEMORY")),
            "{health}"
        );
        run(&mut cli(&server.url(), "doctor"), "").failed("error: follower-in-trouble");
        drop(follower);
        follower = stage.follow();
    }
    stage.sql.run(either("SELECT 1", "ALTER TABLE items ENGINE = InnoDB"));
    stage.set_up();
    follower.catch_up();
    assert!(!stage.redis.passes("items", "9"));
}

#[test]
fn a_filters_key_of_another_type_stops_no_invalidation() {
    let server = Server::start();
    let (mut stage, follower) = Stage::simple(&server);
    stage.redis.call(&["SET", "orders", "mine"]);
    follower.await_log("cannot follow order:: orders holds a string");
    stage.redis.fill("order:4");
    stage.sql.run("INSERT INTO orders (id) VALUES (4)");
    follower.wait("the invalidation", || stage.redis.status("order:4") == "MISS");
    assert_eq!(stage.redis.call(&["GETDEL", "orders"]), "mine");
    follower.catch_up();
    assert!(stage.redis.passes("orders", "4"));
}

#[test]
fn bytes_that_are_not_utf8_are_followed_or_are_a_gap() {
    if !runs_on(&[Brand::Postgres]) {
        return;
    }
    for (encoding, repairs) in [("SQL_ASCII", 1.0), ("WIN1252", 2.0)] {
        let server = Server::start();
        let mut stage = Stage::new(
            &server,
            &[],
            &format!("CREATE DATABASE odd TEMPLATE template0 ENCODING {encoding}"),
        );
        let url = stage.database.admin_url().replace("/shop", "/odd");
        stage.sql = test_databases::Sql::open(&url).unwrap();
        stage.sql.run(ORDERS);
        run(&mut stage.command(&url, "--setup"), "").succeeded("ready");
        let follower = Follower::start(stage.command(&url, "--listen 127.0.0.1:0"));
        follower.catch_up();
        stage.sql.run(r"INSERT INTO orders VALUES (1, 1, E'\x81')");
        stage.sql.run("INSERT INTO orders (id) VALUES (2)");
        follower.catch_up();
        assert!(stage.redis.passes("orders", "1") && stage.redis.passes("orders", "2"));
        assert_eq!(follower.repairs(), repairs, "{}", follower.log());
    }
}

#[test]
fn the_users_time_limits_and_odd_passwords_stop_nothing() {
    let server = Server::start();
    let mut stage = Stage::new(&server, &[], &format!("{ORDERS}; {}", numbers(400)));
    stage.sql.run("INSERT INTO orders (id) SELECT a.n * 400 + b.n FROM numbers a, numbers b");
    stage.set_up();
    let password = "密码，a+b！";
    stage.sql.run(either(
        format!("ALTER ROLE guard PASSWORD '{password}'"),
        format!("ALTER USER guard IDENTIFIED BY '{password}'"),
    ));
    match brand() {
        Brand::Postgres => {
            let hba = stage.database.dir().join("data/pg_hba.conf");
            std::fs::write(hba, "host all guard all scram-sha-256\nhost all all all trust")
                .unwrap();
            stage.sql.run("SELECT pg_reload_conf()");
            stage.sql.try_rows("ALTER ROLE guard SET transaction_timeout = '200ms'").ok();
            stage.sql.run("ALTER ROLE guard SET statement_timeout = '200ms'")
        }
        Brand::MySql => {
            stage.sql.run("SET GLOBAL max_execution_time = 200, GLOBAL sql_select_limit = 1")
        }
        Brand::MariaDb => stage
            .sql
            .run("ALTER USER guard WITH MAX_STATEMENT_TIME 0.2; SET GLOBAL max_join_size = 1000"),
    };
    let more = either("&connect_timeout=60&application_name=shop&options=-c%20work_mem%3D8MB", "");
    let url = format!("{}?password={password}{more}", stage.database.url("guard"));
    let url = url.replace("@", either("@127.0.0.1:1,", "@"));
    let follower = Follower::start(stage.command(&url, "--listen 127.0.0.1:0"));
    follower.await_log("building from");
    // A scan is as slow as Redis is.
    stage.redis.call(&["CLIENT", "PAUSE", "500"]);
    follower.catch_up();
    assert!(
        stage.redis.passes("orders", "159999") && !follower.log().contains("warning"),
        "{}",
        follower.log()
    );
}

#[test]
fn names_that_ignore_case_are_followed() {
    if !runs_on(&[Brand::MariaDb]) {
        return;
    }
    let server = Server::start();
    let mut stage = Stage::new(&server, &["lower-case-table-names=1"], ORDERS);
    stage.use_flags("--table Orders --prefix order: --filter orders");
    stage.set_up();
    let url = stage.database.url(&format!("guard:{PASSWORD}")).replace("/shop", "/Shop");
    let follower = Follower::start(stage.command(&url, "--listen 127.0.0.1:0"));
    follower.catch_up();
    stage.redis.fill("order:2");
    stage.sql.run("TRUNCATE SHOP.ORDERS; INSERT INTO Orders (id) VALUES (1)");
    follower.catch_up();
    assert!(stage.redis.passes("orders", "1") && stage.redis.status("order:2") == "MISS");
}

#[test]
fn writes_that_a_server_has_applied_for_another_and_not_logged_are_a_gap() {
    if !runs_on(&[Brand::MariaDb]) {
        return;
    }
    let server = Server::start();
    let (mut stage, follower) = Stage::simple(&server);
    drop(follower);
    let source = test_databases::Database::start(&["server-id=2"]);
    let mut sql = source.connect();
    let from = sql.run(format!("{ORDERS}; SHOW MASTER STATUS")).remove(0);
    sql.run("INSERT INTO orders (id) VALUES (4)");
    stage.sql.run(format!(
        "CHANGE MASTER TO master_host = '127.0.0.1', master_port = {}, master_user = 'root',
            master_log_file = '{}', master_log_pos = {}; START SLAVE",
        source.port, from[0], from[1]
    ));
    testkit::eventually("it has the row", || stage.sql.value("SELECT max(id) FROM orders") == "4");
    stage.run("").failed("is a replica");
    stage.sql.run("STOP SLAVE; RESET SLAVE ALL; GRANT SLAVE MONITOR ON *.* TO guard");

    let follower = stage.follow();
    follower.catch_up();
    assert!(stage.redis.passes("orders", "4") && follower.log().contains("or how it is logged"));
}

#[test]
fn a_name_cannot_steer_the_terminal() {
    let server = Server::start();
    let name = either("\"orders_\x1b[2J\"", "`orders_\x1b[2J`");
    let mut stage = Stage::new(&server, &[], &format!("CREATE TABLE {name} (id int)"));
    for id in ["", "--id id"] {
        stage.use_flags(&format!("--table orders_* --prefix order: {id}"));
        assert!(!stage.run("--check").failed("not ready").text.contains('\x1b'));
    }
}

#[test]
fn a_primary_key_that_moves_does_not_change_the_ids() {
    let server = Server::start();
    let (mut stage, follower) = Stage::simple(&server);
    let drop_key = either("DROP CONSTRAINT orders_pkey", "DROP PRIMARY KEY");
    stage.sql.run(format!("UPDATE orders SET user_id = id + 10; ALTER TABLE orders {drop_key}, ADD PRIMARY KEY (user_id)"));
    follower.await_log("is no longer id");
    assert_eq!(stage.redis.gate("orders", "1"), "OPEN");
    drop(follower);
    for mode in ["", "--check"] {
        stage.run(mode).failed("is no longer id: name the id's column");
    }
    stage.use_flags(&format!("{SIMPLE} --id id"));
    let _follower = stage.set_up_and_follow();
    assert!(stage.redis.passes("orders", "1") && !stage.redis.passes("orders", "11"));
}

#[test]
fn ids_that_become_text_cost_no_other_key_under_the_prefix() {
    let server = Server::start();
    let (mut stage, follower) = Stage::simple(&server);
    stage.redis.fill("order:1 order:007 order:next_id");
    stage.sql.run(either(
        "ALTER TABLE orders ALTER id TYPE text",
        "ALTER TABLE orders MODIFY id varchar(9) COLLATE utf8mb4_bin",
    ));
    follower.await_log("the ids are now text");
    follower.wait("the old value goes", || stage.redis.status("order:1") == "MISS");
    drop(follower);
    stage.run("").failed("2 keys that no row has");

    stage.use_flags(&format!("{SIMPLE} --spare order:next_id --spare order:007"));
    stage.follow().catch_up();
    assert_eq!(stage.redis.cached("order:007 order:next_id"), "order:007 order:next_id");
}

#[test]
fn a_prefix_that_the_acl_denies_is_one_caches_trouble() {
    let server = Server::start();
    let mut stage = Stage::new(&server, &[], ORDERS);
    let mut admin = server.connect();
    admin.call("ACL SETUSER follower on >secret ~* +@all");
    stage.url = server.url().replace("://", "://follower:secret@");
    stage.use_file("[[cache]]\ntable = 'orders'\nprefix = 'order:'\n[[cache]]\ntable = 'orders'\nprefix = 'copy:'");
    stage.sql.run("INSERT INTO orders (id) VALUES (1)");
    let follower = stage.set_up_and_follow();
    stage.redis.fill("order:1 copy:1");
    admin.call("ACL SETUSER follower resetkeys ~order:* ~redis-guard:follow:*");
    stage.sql.run("UPDATE orders SET note = 'new'");
    follower.await_log("cannot follow copy:: Redis's ACL");
    follower.wait("the other cache", || stage.redis.status("order:1") == "MISS");
    stage.run("--check").failed("keys under copy:");

    admin.call("ACL SETUSER follower ~copy:*");
    follower.catch_up();
    assert_eq!(stage.redis.status("copy:1"), "MISS");
}

#[test]
fn a_table_that_is_locked_stops_no_other_even_at_a_restart() {
    let server = Server::start();
    let mut stage =
        Stage::new(&server, &[], &format!("{ORDERS}; CREATE TABLE users (id int PRIMARY KEY)"));
    let cache =
        |table| format!("[[cache]]\ntable = '{table}'\nprefix = '{table}:'\nfilter = '{table}'\n");
    stage.use_file(&(cache("orders") + &cache("users")));
    drop(stage.set_up_and_follow());
    let mut migration = stage.database.connect();
    migration.run(either("BEGIN; ALTER TABLE users ADD extra int", "LOCK TABLES users WRITE"));

    let follower = stage.follow();
    stage.sql.run("ALTER TABLE orders ADD extra int; INSERT INTO orders (id) VALUES (1)");
    follower.catch_up();
    assert!(stage.redis.passes("orders", "1"));
}
