//! What the client tells an operator.

use crate::support::*;
use log::{Level, LevelFilter, Log, Metadata, Record};
use std::cell::RefCell;
use testkit::Server;

thread_local! {
    /// Other tests run on other threads.
    static LINES: RefCell<Vec<String>> = RefCell::default();
}

struct Recorder;

impl Log for Recorder {
    fn enabled(&self, line: &Metadata) -> bool {
        line.level() <= Level::Info && line.target().starts_with("redis_guard_client")
    }

    fn log(&self, line: &Record) {
        if self.enabled(line.metadata()) {
            LINES.with_borrow_mut(|lines| lines.push(line.args().to_string()));
        }
    }

    fn flush(&self) {}
}

/// On one thread, with the client's background tasks.
#[tokio::test]
async fn an_outage_s_start_and_end_and_an_overflow_are_each_logged_once() {
    log::set_logger(&Recorder).unwrap();
    log::set_max_level(LevelFilter::Info);
    let mut server = Server::start();
    server.kill();
    let guard = builder(&server).start_in_outage(true).pending_writes(1).connect().await.unwrap();
    for _ in 0..2 {
        server.kill();
        until("it is an outage", async || guard.is_in_outage()).await;
        orders_of(&guard).invalidate_many(0..5).await.unwrap_err();
        // Long enough for several attempts to reconnect.
        tokio::time::sleep(ms(100)).await;
        server.restart();
        let (orders, database) = (orders_of(&guard), Database::with_rows([9]));
        until("it is cached again", async || database.get(&orders, 9).await == hit("v9")).await;
        let lines = LINES.take();
        let expected = ["outage of Redis has begun", "being dropped", "outage of Redis has ended"];
        assert_eq!(lines.len(), expected.len(), "{lines:?}");
        assert!(lines.iter().zip(expected).all(|(line, part)| line.contains(part)), "{lines:?}");
    }
}
