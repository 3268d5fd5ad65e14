//! A Django service under gunicorn's synchronous workers, and 32 clients that ask it for bogus ids.

use crate::shop::{Shop, Way};
use crate::{BOGUS, LENGTH};
use anyhow::{Context, Result, ensure};
use std::io::{Write, read_to_string};
use std::net::TcpStream;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, thread};

const CLIENTS: usize = 32;

fn ask(port: u16) -> Result<()> {
    let mut socket = TcpStream::connect(("127.0.0.1", port))?;
    let request = format!(
        "GET /{} HTTP/1.0\r\nHost: localhost\r\n\r\n",
        BOGUS + rand::random_range(0..BOGUS)
    );
    socket.write_all(request.as_bytes())?;
    let reply = read_to_string(socket)?;
    ensure!(reply.contains(" 404 "), "the service said {reply}");
    Ok(())
}

/// Requests a second.
fn flood(port: u16, length: Duration) -> Result<f64> {
    let start = Instant::now();
    let client = move || {
        (0..)
            .take_while(|_| start.elapsed() < length)
            .map(|_| ask(port).map(|()| 1.0))
            .sum::<Result<f64>>()
    };
    let clients = Vec::from_iter((0..CLIENTS).map(|_| thread::spawn(client)));
    let requests: Result<f64> = clients.into_iter().map(|it| it.join().expect("no panic")).sum();
    Ok(requests? / start.elapsed().as_secs_f64())
}

/// `GUNICORN` names the program.
pub fn rate(shop: &Shop, way: Way, keeps_connections: bool) -> Result<f64> {
    let port = testkit::free_port();
    let mut gunicorn = Command::new(env::var_os("GUNICORN").context("GUNICORN is not set")?)
        .args(["--workers=4", "--log-level=error", "--chdir=clients/python", "benchmark_service"])
        .arg(format!("--bind=127.0.0.1:{port}"))
        .env("DATABASE_URL", shop.database.admin_url())
        .envs((way != Way::NoCache).then(|| ("REDIS_URL", shop.redis.url())))
        .envs(keeps_connections.then_some(("KEEP_CONNECTIONS", "1")))
        .spawn()?;
    testkit::eventually("gunicorn listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    let rate = flood(port, LENGTH / 2).and_then(|_| flood(port, LENGTH));
    // Unlike a kill, this takes its workers with it.
    Command::new("kill").arg(gunicorn.id().to_string()).status()?;
    gunicorn.wait()?;
    rate
}
