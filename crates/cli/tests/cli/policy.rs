use crate::deployment::Deployment;
use crate::relay::relay;
use crate::support::{cli, run};
use serde_json::{Value, json};
use std::fs;
use testkit::{Server, free_port};

const OLD: &str = r#"{"order:": {"ttl": "1m", "breaker": {}}, "gone:": {}}"#;
const NEW: &str =
    "{\n\"order:\": {\"ttl\": \"2m\", \"breaker\": {\"failures\": 5}},\n\"é:\": {}\n}\n";
const BAD: [(&[u8], &str); 6] = [
    (br#"{"order:": {"tll": "1m"}}"#, r#"policy "order:", field tll: unknown field"#),
    (br#"{"order:": {"id_pattern": "("}}"#, "field id_pattern"),
    (br#"{"order:": {"null_ttl": "1h"}}"#, "field null_ttl"),
    (br#"{"order:": {}, "order:": {}}"#, "is given twice"),
    (br#"{"order:": {"#, "line 1 column"),
    (b"{\"caf\xe9\": {}}", "not valid UTF-8"),
];

fn ttl(node: &Server) -> Value {
    node.connect().call("GUARD.POLICY order:1").json()["ttl"].take()
}

fn nowhere() -> String {
    format!("redis://127.0.0.1:{}", free_port())
}

#[test]
fn check_needs_no_server_and_refuses_in_the_modules_own_words() {
    let check = |args: &str, input: &[u8]| {
        run(&mut cli(&nowhere(), &format!("policy check {args}")), input)
    };
    check("-", NEW.as_bytes()).succeeded("valid, with policies for \"order:\", \"é:\"");
    check("-", b"{}").succeeded("removes every policy");
    check("no-such-file", b"").failed("cannot read no-such-file");
    let server = Server::start();
    for (document, cause) in BAD {
        let error = check("- --json", document).failed(cause).json()["error"].take();
        let refusal =
            server.connect().call_args(&[b"CONFIG", &b"SET"[..], b"guard.policies", document]);
        let words = error.as_str().unwrap().strip_prefix("standard input: ").unwrap();
        // The server cuts a long message.
        let start = String::from_iter(words.chars().take(100));
        assert!(refusal.to_string().contains(&start), "{refusal} lacks {start}");
    }
}

#[test]
fn a_file_means_the_same_however_it_was_saved() {
    let redis = Deployment::single();
    let path = redis.nodes[0].dir().join("policies.json");
    let marked = format!("\u{feff}{}", NEW.replace('\n', "\r\n"));
    let utf16 = Vec::from_iter(marked.encode_utf16().flat_map(u16::to_le_bytes));
    for bytes in [NEW.trim_end().as_bytes(), marked.as_bytes(), &utf16] {
        redis.set_policies(OLD);
        fs::write(&path, bytes).unwrap();
        redis.run(&format!("policy apply {}", path.display())).succeeded("\"é:\" was added");
        redis.feed("policy diff -", NEW).succeeded("same");
    }
}

#[test]
fn a_bad_or_empty_file_changes_no_node() {
    let redis = Deployment::replicated();
    redis.set_policies(OLD);
    let empty: [(&[u8], &str); 2] = [(b"", "is empty"), (b"\xef\xbb\xbf \r\n", "is empty")];
    for (document, cause) in BAD.into_iter().chain(empty) {
        redis.feed("policy apply -", document).failed(cause).failed("No node was changed");
    }
    assert!(redis.nodes.iter().all(|node| ttl(node) == "1m"));
    redis.feed("policy apply -", "{}").succeeded("\"order:\" was removed");
    assert!(redis.nodes.iter().all(|node| ttl(node) == "5m"));
}

#[test]
fn diff_names_each_node_and_field_and_goes_by_meaning() {
    let redis = Deployment::replicated();
    redis.set_policies(OLD);
    let respelt = r#"{"gone:": {}, "order:": {"ttl": "60s", "breaker": {"failures": 20}}}"#;
    redis.feed("policy diff -", respelt).succeeded("same");
    assert_eq!(redis.nodes[0].connect().call_args(&["CONFIG", "SET", "guard.policies", NEW]), "OK");
    let (primary, replica) = (redis.address(0), redis.address(1));
    redis
        .feed("policy diff -", NEW)
        .failed(&format!("{primary} (primary): same\n{replica} (replica): differs"))
        .failed("\"gone:\" is there, but not in the file")
        .failed("\"order:\" breaker.failures is 20, but 5 in the file")
        .failed("\"order:\" ttl is 1m, but 2m in the file")
        .failed("\"é:\" is missing")
        .failed("matches 1 of 2 nodes");
    let found = redis.feed("policy diff - --json", NEW).failed("").json();
    let ttl_differs = json!({"prefix": "order:", "field": "ttl", "found": "1m", "wanted": "2m"});
    assert!(found["nodes"][1]["differences"].as_array().unwrap().contains(&ttl_differs), "{found}");
    assert_eq!(ttl(&redis.nodes[1]), "1m");
}

#[test]
fn apply_says_truly_whether_it_will_outlive_a_restart() {
    let mut redis = Deployment::single();
    redis.feed("policy apply -", NEW).succeeded("not saved for a restart: pass --rewrite");
    redis.nodes[0].restart();
    assert_eq!(ttl(&redis.nodes[0]), "5m");
    redis.feed("policy apply - --rewrite", NEW).succeeded("set, and saved for a restart");
    redis.nodes[0].restart();
    redis.feed("policy diff -", NEW).succeeded("same");

    redis.call("ACL SETUSER default -config|rewrite");
    redis.feed("policy apply - --rewrite", OLD).failed("REWRITE failed").failed("saved on 0 of 1");
    assert_eq!(ttl(&redis.nodes[0]), "1m");
}

#[test]
fn after_a_partial_failure_it_says_which_nodes_have_what() {
    let mut redis = Deployment::replicated();
    // A replica of the replica.
    redis.nodes.push(redis.nodes[1].replica(&[]));
    redis.set_policies(OLD);
    assert_eq!(redis.nodes[1].connect().call("ACL SETUSER default -config|set"), "OK");
    redis
        .feed("policy apply -", NEW)
        .failed(&format!("{} (primary): set", redis.address(0)))
        .failed("\"order:\" ttl was 1m, and is now 2m")
        .failed(&format!(
            "{} (replica): not set, so it keeps what it had: NOPERM",
            redis.address(1)
        ))
        .failed("\"order:\" ttl is 1m, but 2m in the file")
        .failed(&format!("{} (replica): set", redis.address(2)))
        .failed("set on 2 of 3 nodes");
    assert_eq!(Vec::from_iter(redis.nodes.iter().map(ttl)), ["2m", "1m", "2m"]);
}

#[test]
fn a_node_that_is_lost_meanwhile_may_have_either() {
    let mut redis = Deployment::single();
    let is_change = |text: &str| text.contains("SET\r\n$14\r\nguard.policies");
    redis.url = relay(&redis.nodes[0], move |text| (!is_change(text)).then(|| text.to_owned()));
    let applied = redis.feed("policy apply - --json", NEW).failed("set on 0 of 1 node").json();
    assert_eq!(applied["nodes"][0]["has"], "unknown");
}

#[test]
fn nodes_that_cannot_be_listed_fail_the_command() {
    let redis = Deployment::replicated();
    redis.call("ACL SETUSER default -info");
    redis.feed("policy apply -", NEW).failed("cannot list the replicas");
    redis.feed("policy diff -", NEW).failed("cannot list the replicas");

    let mut redis = Deployment::cluster(false);
    let add_one = |text: &str| Some(text.replace("cluster_known_nodes:2", "cluster_known_nodes:3"));
    redis.url = relay(&redis.nodes[0], add_one);
    redis.feed("policy apply -", NEW).failed("has 3 nodes, but lists only 2");
}

#[test]
fn a_renamed_config_is_used_and_never_shown() {
    let redis = Deployment::of([Server::with_config("rename-command CONFIG s3cret", &[])]);
    redis.feed("policy apply -", NEW).failed("give its name with --config-command");
    let refused = redis.feed("policy apply - --config-command wr0ng", NEW).failed("renamed");
    assert!(!refused.text.contains("wr0ng"));
    redis.feed("policy apply - --config-command s3cret", NEW).succeeded("set");
    assert_eq!(ttl(&redis.nodes[0]), "2m");
}

#[test]
fn a_load_timeout_is_compared_and_set() {
    let redis = Deployment::single();
    redis.set_policies(r#"{"order:": {}}"#);
    redis.feed("policy diff -", r#"{"order:": {"load_timeout": "30s"}}"#).succeeded("same");
    let longer = r#"{"order:": {"load_timeout": "2m"}}"#;
    redis.feed("policy apply -", longer).succeeded("load_timeout was 30s, and is now 2m");
}
