//! How `guard.policies` is set, kept and refused.

use crate::script::Script;
use crate::support::{level, set_policies, total, with_policies};
use serde_json::json;
use testkit::{Connection, Server};

const DOCUMENT: &str = r#"{"o'é \"": {"ttl": "7m"}, "a:": {"ttl": "9m", "id_pattern": "\\d+"}}"#;

#[track_caller]
fn assert_in_force(redis: &mut Connection) {
    let policy = redis.call("GUARD.POLICY a:1").json();
    assert_eq!((&policy["ttl"], &policy["id_pattern"]), (&json!("9m"), &json!(r"\d+")));
    assert_eq!(redis.call_args(&["GUARD.POLICY", "o'é \"1"]).json()["ttl"], "7m");
}

#[test]
fn it_is_read_from_the_configuration_file_and_the_command_line() {
    let line = format!("guard.policies '{}'", DOCUMENT.replace('\'', r"\'"));
    assert_in_force(&mut Server::with_config(&line, &[]).connect());
    assert_in_force(&mut Server::with(&["--guard.policies", DOCUMENT]).connect());
}

#[test]
fn a_file_as_an_editor_saves_it_is_taken_and_survives_config_rewrite() {
    let pretty = format!("{:#}\n", serde_json::from_str::<serde_json::Value>(DOCUMENT).unwrap());
    let windows = format!("\u{feff}{}", pretty.replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for file in [pretty.as_bytes(), windows.as_bytes(), &utf16] {
        let mut server = Server::start();
        let mut redis = server.connect();
        assert_eq!(redis.call_args(&[b"CONFIG", &b"SET"[..], b"guard.policies", file]), "OK");
        assert_in_force(&mut redis);
        assert_eq!(redis.call("CONFIG REWRITE"), "OK");
        server.restart();
        assert_in_force(&mut server.connect());
    }
}

#[test]
fn guard_policy_fills_in_every_field_and_is_itself_a_policy() {
    let (_server, mut script) =
        with_policies(r#"{"a": {"breaker": {}, "defence": {}, "hot": {}}}"#);
    let expected = json!({
        "ttl": "5m", "jitter": "20%", "stale": "0", "early": "0", "null_ttl": "30s", "lease": "3s",
        "load_timeout": "30s", "id_pattern": null, "node_loads_per_second": null, "gate_audit": 0.0,
        "breaker": {"failures": 20, "window": "10s", "open": "5s"},
        "defence": {"trigger_ratio": 0.5, "min_reads_per_second": 100, "step": "10s",
            "strict_id_pattern": null, "null_ttl": null, "caller_per_second": 10, "level": null},
        "hot": {"reads_per_second": 500, "early": "10s"},
    });
    assert_eq!(script.call("GUARD.POLICY a").json(), expected);
    set_policies(&mut script, &json!({"b": expected}).to_string());
    assert_eq!(script.call("GUARD.POLICY b").json(), expected);
}

#[test]
fn a_bad_document_is_refused_by_prefix_and_field_and_the_old_one_stays() {
    let (_server, mut script) = with_policies(DOCUMENT);
    let pattern = |source: String| json!({"b:": {"id_pattern": source}}).to_string();
    let too_many: serde_json::Value = (0..257).map(|n| (n.to_string(), json!({}))).collect();
    let refusals = [
        (r#"{"a:": {"ttl": "1m"}, "b:": {"tll": 5}}"#, r#"policy "b:", field tll: unknown field"#),
        (r#"{"b:": {"lease": 3000}}"#, r#"policy "b:", field lease"#),
        (r#"{"b:": {"null_ttl": "6m"}}"#, "field null_ttl"),
        (r#"{"b:": {"gate_audit": 2}}"#, "field gate_audit: must be a number from 0 to 1"),
        (r#"{"b:": {"defence": {"level": 4}}}"#, "field defence.level"),
        (r#"{"": {"ttl": 0}, "b:": {}}"#, r#"policy "", field ttl"#),
        (r#"{"b:": {"ttl": 1, "ttl": 2}}"#, r#""ttl" is given twice"#),
        (r#"{"b:": []}"#, r#"policy "b:""#),
        (r#"{"b:": {"ttl": 1,}}"#, "line 1"),
        ("5", "must be a JSON object"),
        (&pattern("(".to_owned()), "field id_pattern: is not a usable pattern"),
        (&pattern(r"(a)\1".to_owned()), "backreferences are not supported"),
        (&pattern("((a{99}){99}){99}".to_owned()), "size limit"),
        (&pattern("a".repeat(513)), "longer than 512 bytes"),
        (&json!({"p".repeat(129): {}}).to_string(), "longer than 128 bytes"),
        (&too_many.to_string(), "more than 256 policies"),
        (&" ".repeat(300_000), "larger than 262144 bytes"),
        (&r#"{"a":"#.repeat(10_000), "recursion limit"),
    ];
    for (document, complaint) in refusals {
        let reply = script.call_args(&["CONFIG", "SET", "guard.policies", document]).to_string();
        assert!(reply.starts_with("-ERR") && reply.contains(complaint), "{reply}");
        assert_in_force(&mut script);
    }
    assert_eq!(script.call("CONFIG GET guard.policies").at(1), DOCUMENT);
}

#[test]
fn reloading_keeps_the_counters_and_level_of_prefixes_that_remain() {
    let (_server, mut script) = with_policies(r#"{"a": {"defence": {"level": 2}}, "b": {}}"#);
    script.run("GUARD.GET a\nGUARD.GET b");
    set_policies(&mut script, r#"{"0": {}, "a": {"ttl": 5, "defence": {"step": "1h"}}}"#);
    let stats = script.call("GUARD.STATS").json();
    assert_eq!(
        (&stats["policies"]["a"]["miss"], &stats["policies"]["b"]),
        (&json!(1), &json!(null))
    );
    assert_eq!((level(&mut script, "a"), total(&mut script, "miss")), (2, 2));
    set_policies(&mut script, "");
    assert_eq!(script.call("GUARD.POLICY a").json()["ttl"], "5m");
}

#[test]
fn reading_the_setting_leaks_nothing() {
    let server = Server::with(&["--guard.policies", &format!("{{{}}}", " ".repeat(500))]);
    let mut script = Script::on(&server);
    let mut used_after_reads = || {
        (0..50).for_each(|_| drop(script.pipeline(["CONFIG GET guard.policies"; 100])));
        script.info_int("used_memory")
    };
    let before = used_after_reads();
    assert!(used_after_reads() - before < 500_000);
}
