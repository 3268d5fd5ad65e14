//! `load` from the database's own shell, in each of its output modes.

use crate::stage::{ORDERS, Stage, either};
use crate::support::{Outcome, cli, run};
use test_databases::{PASSWORD, Programs};
use testkit::Server;

/// The options of the shell, and of `load`; and whether that gives the ids or is refused.
const PSQL: [(&str, &str, bool); 12] = [
    ("", "", true),
    ("", "--column id", true),
    ("-t", "", true),
    ("-A", "", true),
    ("-At", "", true),
    ("--csv", "--column id", true),
    ("-x", "", false),
    ("-xAt", "", false),
    ("-x --csv", "--column id", false),
    ("-H", "", false),
    ("-P border=2", "", false),
    ("-P linestyle=unicode", "", false),
];
const MYSQL: [(&str, &str, bool); 7] = [
    ("", "--column id", true),
    ("-N", "", true),
    ("-t", "", false),
    ("-tN", "", false),
    ("-E", "", false),
    ("-H", "", false),
    ("-X", "", false),
];

/// The options of the shell, and of `load`; and what is selected. Each is refused.
const PSQL_ONE_ROW: [(&str, &str, &str); 12] = [
    ("-x", "", "id"),
    ("-xt", "", "id"),
    ("-xAt", "", "id"),
    ("-xAt", "", "id, user_id"),
    ("-x", "--column id", "id, user_id"),
    ("-xAt", "--column id", "id, user_id"),
    ("-x --csv", "--column id", "id, user_id"),
    ("", "", "array_agg(id)"),
    ("-At", "", "array_agg(id)"),
    ("--csv", "--column id", "array_agg(id) || array_agg(id) AS id"),
    ("-At", "", "json_agg(id)"),
    ("-At", "", "id, user_id"),
];
const MYSQL_ONE_ROW: [(&str, &str, &str); 5] = [
    ("", "", "id"),
    ("-E", "", "id"),
    ("-EN", "", "id"),
    ("-N", "", "json_arrayagg(id)"),
    ("-N", "", "group_concat(id, ',', id)"),
];

fn load(server: &Server, stage: &Stage, flags: &str, mode: &str, statements: &[&str]) -> Outcome {
    let port = stage.database.port;
    let (shell, login, statement) = either(
        ("psql", format!("-X -h 127.0.0.1 -p {port} -U root shop"), "-c"),
        ("mysql", format!("--no-defaults -h 127.0.0.1 -P {port} -u root shop"), "-e"),
    );
    let mut load = cli(&server.url(), &format!("load orders --error-rate 1e-6 {flags} --"));
    load.arg(Programs::current().tool(shell)).args(login.split(' ')).args(mode.split_whitespace());
    load.args(statements.iter().flat_map(|it| [statement, it]));
    run(load.env("PGPASSWORD", PASSWORD).env_remove("MYSQL_PWD"), "")
}

#[test]
fn each_mode_gives_the_ids_or_a_refusal() {
    let server = Server::start();
    let mut stage = Stage::new(&server, &[], ORDERS);
    stage.sql.run("INSERT INTO orders (id) VALUES (7), (31), (1234567)");
    let mut redis = server.connect();
    for (mode, flags, is_read) in either(&PSQL[..], &MYSQL[..]) {
        let outcome = load(&server, &stage, flags, mode, &["SELECT id FROM orders"]);
        if *is_read {
            assert!(!outcome.succeeded(": 3 ids").text.contains("warning"), "{mode}");
        } else {
            outcome.failed("with --from");
        }
        assert_eq!(redis.call("GUARD.BFMEXISTS orders 7 31 1234567 id"), "[1 1 1 0]", "{mode}");
    }

    // No old filter is there to show that these lack the real ids.
    redis.call("RENAME orders kept");
    for (mode, flags, query) in either(&PSQL_ONE_ROW[..], &MYSQL_ONE_ROW[..]) {
        let query = format!("SELECT {query} FROM orders WHERE id = 7");
        load(&server, &stage, flags, mode, &[&query]).failed("Nothing was committed");
        assert_eq!(redis.call("EXISTS orders"), "0", "{mode} {query}");
    }
    redis.call("RENAME kept orders");

    // psql exits with 0 after a statement that fails, unless it is the last.
    let script = ["SELECT id FROM orders WHERE id < 10;", "SELECT id FROM typo;", "SELECT 8"];
    load(&server, &stage, "--max-loss 10%", either("-At", "-N"), &script)
        .failed(either("over --max-loss", "exit status: 1"));
    assert_eq!(redis.call("GUARD.BFMEXISTS orders 7 31 1234567"), "[1 1 1]");
}
