//! TLS, passwords and ACLs.

use crate::stage::{Follower, ORDERS, Stage, either};
use crate::support::run;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use testkit::Server;

#[test]
fn it_works_over_tls_and_trusts_only_the_given_authority() {
    let server = Server::start();
    let mut stage = Stage::new(&server, &[], ORDERS);
    stage.set_up();
    let with = |stage: &Stage, query: &str, flags| {
        stage.command(&format!("{}?{query}", stage.database.url("guard")), flags)
    };
    let dir = stage.database.dir().display().to_string();
    for name in ["ours", "other"] {
        let pair = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        fs::write(format!("{dir}/{name}.crt"), pair.cert.pem()).unwrap();
        fs::write(format!("{dir}/{name}.key"), pair.signing_key.serialize_pem()).unwrap();
        fs::set_permissions(format!("{dir}/{name}.key"), PermissionsExt::from_mode(0o600)).unwrap();
    }
    let verified = |name| format!("sslmode=verify-full&sslrootcert={dir}/{name}.crt");
    run(&mut with(&stage, &verified("ours"), "--check"), "")
        .failed("cannot connect to the database");

    fs::write(
        format!("{dir}/hba"),
        "hostssl all guard 127.0.0.1/32 scram-sha-256\nhost all root 127.0.0.1/32 trust",
    )
    .unwrap();
    stage.sql.run(either("SELECT 1", "ALTER USER guard REQUIRE SSL"));
    let settings = either(
        format!(
            "ssl=on ssl_cert_file={dir}/ours.crt ssl_key_file={dir}/ours.key hba_file={dir}/hba"
        ),
        format!("ssl-cert={dir}/ours.crt ssl-key={dir}/ours.key"),
    );
    stage.database.restart(&Vec::from_iter(settings.split(' ')));

    run(&mut with(&stage, "sslmode=disable", "--check"), "").failed("cannot connect");
    run(&mut with(&stage, &verified("other"), "--check"), "").failed("certificate");
    stage.run("--check").succeeded("ready");
    let follower = Follower::start(with(&stage, &verified("ours"), "--listen 127.0.0.1:0"));
    follower.catch_up();
    stage.database.connect().run("INSERT INTO orders (id) VALUES (1)");
    follower.catch_up();
    assert!(stage.redis.passes("orders", "1"));

    let wrong = run(&mut stage.command(&stage.database.url("guard:hunter2"), "--check"), "");
    assert!(
        !wrong
            .failed(either("password authentication failed", "Access denied"))
            .text
            .contains("hunter2")
    );
}

#[test]
fn the_manuals_acl_is_enough() {
    let server = Server::start();
    let mut stage = Stage::new(&server, &[], ORDERS);
    let manual = include_str!("../../../../docs/follow.md");
    let rule = manual.split("```").find(|block| block.contains("ACL SETUSER follower")).unwrap();
    stage.redis.call(&Vec::from_iter(rule.split_whitespace()));
    stage.url = server.url().replace("://", "://follower:secret@");
    stage.use_file(
        "[[cache]]\ntable = 'orders'\nprefix = 'order:'\nfilter = 'orders'
         tags = ['all']\ntagged_prefixes = ['orders-of:']",
    );
    stage.redis.fill("order:1");
    let follower = stage.set_up_and_follow();

    stage.sql.run("INSERT INTO orders (id) VALUES (2)");
    follower.catch_up();

    assert!(stage.redis.passes("orders", "2"));
    assert_eq!(stage.redis.status("order:1"), "MISS");
    // The driver tries to give its name, and does without.
    let denials = stage.redis.call(&["ACL", "LOG"]).items();
    assert!(denials.iter().all(|denial| denial.field("object") == "client|setinfo"), "{denials:?}");
}
