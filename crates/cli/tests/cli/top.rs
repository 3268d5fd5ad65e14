use crate::support::{Running, cli, lines, run, signal};
use testkit::{Cluster, Connection, Server, eventually};

/// One frame, as words, taken while `read` repeats. A slow machine may need several tries.
fn frame_under(url: &str, mut read: impl FnMut(), is_complete: impl Fn(&str) -> bool) -> String {
    let mut frame = String::new();
    eventually("top sees the traffic", || {
        let mut top = Running::start(&mut cli(url, "top --interval 200ms"));
        while top.0.try_wait().unwrap().is_none() {
            read();
            testkit::sleep_ms(5);
        }
        frame = top.finish().succeeded("STATUS").text;
        is_complete(&frame)
    });
    frame
}

fn row<'a>(frame: &'a str, ending: &str) -> Vec<&'a str> {
    let line = frame.lines().find(|line| line.ends_with(ending));
    line.unwrap_or_else(|| panic!("no {ending} in\n{frame}")).split_whitespace().collect()
}

#[test]
fn a_frame_shows_the_outcomes_levels_and_hot_keys_of_a_whole_cluster() {
    let policies = r#"{"order:": {"defence": {"level": 1}}}"#;
    let cluster = Cluster::start(2, false, &["--guard.policies", policies]);
    let mut nodes: Vec<Connection> = cluster.nodes.iter().map(|node| node.connect()).collect();
    let (order, hostile) = ("order:{3}:1", "{0}\x1b[2J\n");
    assert_eq!(nodes[0].call_args(&["GUARD.SETJITTER", order, "paid"]), "OK");
    assert_eq!(nodes[1].call_args(&["GUARD.SETNULL", hostile, "300"]), "OK");

    let read = || {
        nodes[0].pipeline([format!("GUARD.GET {order}"), format!("GUARD.GET {order}")]);
        nodes[1].call_args(&["GUARD.GET", hostile]);
    };
    let frame = frame_under(&cluster.nodes[0].url(), read, |frame| {
        frame.contains(order) && frame.contains("[2J") && frame.matches("100.0%").count() == 2
    });

    assert!(frame.starts_with("redis-guard on 2 of 2 nodes"), "{frame}");
    assert!(frame.contains("null markers 1\n"), "{frame}");
    let (orders, others) = (row(&frame, " order:"), row(&frame, "(other keys)"));
    assert_eq!([orders[0], orders[2], orders[3]], ["1", "100.0%", "0.0%"]);
    assert_eq!([others[0], others[2], others[3]], ["0", "0.0%", "100.0%"]);
    for (status, policy) in [("HIT", orders), ("NULL", others)] {
        let line = frame.lines().find(|line| line.starts_with(status)).unwrap();
        assert_eq!(line.split_whitespace().nth(1), Some(policy[1]), "{frame}");
    }
    assert!(frame.contains(r"  {0}\u{1b}[2J\n") && !frame.contains('\x1b'), "{frame}");
}

#[test]
fn tags_get_a_line_once_they_are_used() {
    let server = Server::start();
    let mut redis = server.connect();
    assert!(!frame_under(&server.url(), || {}, |_| true).contains("tag "));
    let churn = || {
        let script = ["GUARD.SETJITTER k v TAGS 1 t", "GUARD.INVALIDATETAG t", "GUARD.GET k"];
        redis.pipeline(["MULTI"].into_iter().chain(script).chain(["EXEC"]));
    };
    let frame = frame_under(&server.url(), churn, |frame| !frame.contains("reads/s 0 "));
    let reads = frame.lines().nth(1).unwrap().split(' ').nth(1).unwrap();
    let expected = format!("\ntag invalidations/s {reads}   tag misses/s {reads}   tag history ");
    assert!(frame.contains(&expected), "{frame}");
}

#[test]
fn a_frame_answers_the_two_questions_and_names_a_filter_that_does_not_gate() {
    let server = Server::start();
    let mut redis = server.connect();
    run(&mut cli(&server.url(), "load orders"), lines(0..10)).succeeded("gating");
    redis.pipeline(["GUARD.BFSUSPEND orders", "GUARD.SETJITTER cached v"]);
    let frame = frame_under(
        &server.url(),
        || drop(redis.call("GUARD.GET cached")),
        |frame| frame.contains("turned away? No sign of it"),
    );
    assert!(frame.contains("protected? At risk\n  ! A filter is suspended"), "{frame}");
    assert_eq!(row(&frame, "(suspended)"), ["10", "0%", "orders", "(suspended)"]);

    let flood = || drop(redis.call("GUARD.GET bogus FILTER misspelt 1"));
    let frame = frame_under(&server.url(), flood, |frame| frame.contains("protected? No\n"));
    assert!(frame.contains("Reads name a filter that is missing"), "{frame}");
    assert!(frame.lines().all(|line| line.len() <= 80), "{frame}");
}

#[test]
fn a_frozen_node_is_named_and_does_not_hold_up_the_frame() {
    let cluster = Cluster::start(2, false, &[]);
    signal(cluster.nodes[1].pid(), "STOP");
    let frame =
        frame_under(&cluster.nodes[0].url(), || {}, |frame| frame.contains("lack a primary"));
    signal(cluster.nodes[1].pid(), "CONT");
    assert!(frame.starts_with("redis-guard on 1 of 2 nodes"), "{frame}");
    let down = format!("DOWN: 127.0.0.1:{} does not answer", cluster.nodes[1].port);
    assert!(frame.contains(&down) && frame.contains("protected? Unknown"), "{frame}");
}
