//! The three failures of a cache, on a throwaway server, with and without the guard.

mod service;

use service::{Service, Way};
use std::sync::Barrier;
use std::time::{Duration, Instant};
use testkit::{Server, sleep_ms};

const ROWS: u64 = 10_000;
const BOGUS_IDS: u64 = 20_000;
const READERS: usize = 200;
const BATCH: u64 = 1000;
const TICK: Duration = Duration::from_millis(250);
const TICKS: u32 = 20;
const LONG: Duration = Duration::from_secs(300);

/// Returns the loads that it counted.
type Failure = fn(&Server, &Service) -> u64;

fn main() {
    let server = Server::start();
    println!("A server with the module is on port {}. The database has {ROWS} rows.", server.port);
    let failures: [(String, &str, Failure); 3] = [
        (format!("Penetration: {BOGUS_IDS} reads of ids that do not exist"), "loads", flood),
        (format!("Stampede: {READERS} readers of a key that has just expired"), "loads", stampede),
        (
            format!(
                "Avalanche: {BATCH} keys cached at one moment for 1 s (the guard adds up to 4 s)"
            ),
            "loads in the worst 250 ms",
            avalanche,
        ),
    ];
    for (title, unit, failure) in failures {
        println!("\n{title}");
        for (way, label) in [(Way::Plain, "GET and SET"), (Way::Guarded, "redis-guard")] {
            server.connect().call("FLUSHALL");
            let loads = failure(&server, &Service::new(way, ROWS, &mut server.connect()));
            println!("  {label} {loads:>7} database {unit}");
        }
    }
    drop(server);
    println!("\nThe server is stopped. `make run` starts one to try with redis-cli.");
}

fn flood(server: &Server, service: &Service) -> u64 {
    let (mut redis, bogus) = (server.connect(), Vec::from_iter(ROWS..ROWS + BOGUS_IDS));
    for ids in bogus.chunks(100) {
        assert!(service.read(&mut redis, ids, LONG, 0).iter().all(Option::is_none));
    }
    let loads = service.take_loads();
    for ids in Vec::from_iter(0..ROWS).chunks(100) {
        assert!(
            service.read(&mut redis, ids, LONG, 0).iter().all(Option::is_some),
            "a row is lost"
        );
    }
    loads
}

fn stampede(server: &Server, service: &Service) -> u64 {
    service.read(&mut server.connect(), &[1], Duration::from_millis(10), 0);
    service.take_loads();
    sleep_ms(100);
    let start = Barrier::new(READERS);
    std::thread::scope(|scope| {
        for _ in 0..READERS {
            scope.spawn(|| {
                let mut redis = server.connect();
                start.wait();
                assert!(service.read(&mut redis, &[1], LONG, 500)[0].is_some());
            });
        }
    });
    service.take_loads()
}

fn avalanche(server: &Server, service: &Service) -> u64 {
    let (mut redis, ids) = (server.connect(), Vec::from_iter(0..BATCH));
    service.read(&mut redis, &ids, Duration::from_secs(1), 0);
    service.take_loads();
    let tick = |_| {
        let began = Instant::now();
        service.read(&mut redis, &ids, LONG, 0);
        std::thread::sleep(TICK.saturating_sub(began.elapsed()));
        service.take_loads()
    };
    (0..TICKS).map(tick).max().unwrap_or(0)
}
