//! `serve`: answers HTTP requests from the latest poll. Only explaining a key reaches Redis.

mod assets;
mod explain;
mod history;
pub mod http;
pub mod metrics;

use crate::target::Target;
use crate::watch::{self, Poll, Summary, Watcher};
use anyhow::Result;
use explain::Explainer;
use history::{History, Point};
use http::{Listener, PLAIN, Reply, Request, reply};
use hyper::body::Bytes;
use hyper::header::{ALLOW, CONTENT_SECURITY_POLICY, HOST, HeaderValue};
use hyper::http::uri::Authority;
use hyper::{Method, StatusCode};
use serde::Serialize;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

const JSON: &str = "application/json";
const CONTENT_POLICY: &str = "default-src 'none'; connect-src 'self'; img-src data:; \
    script-src 'self'; style-src 'self'; base-uri 'none'; form-action 'none'";

#[derive(clap::Args)]
pub struct Args {
    /// The address and port to serve on. There is no login: anyone who can reach it sees key names
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:9736")]
    listen: String,
    #[command(flatten)]
    watch: watch::PollArgs,
}

struct Site {
    is_loopback: bool,
    interval: Duration,
    latest: Mutex<Arc<Pages>>,
    explainer: Explainer,
}

/// One poll. Each of its pages is written when first asked for, and shared by all who ask.
struct Pages {
    poll: Poll,
    history: History,
    metrics: OnceLock<Bytes>,
    data: OnceLock<Result<Bytes, String>>,
}

/// What the dashboard fetches.
#[derive(Serialize)]
struct Data<'a> {
    interval_ms: u128,
    now: &'a Summary,
    points: Vec<&'a Point>,
}

pub fn run(target: Target, args: &Args) -> Result<()> {
    let (mut watcher, first) = Watcher::start(target, &args.watch)?;
    let listener = Listener::bind(&args.listen)?;
    let (address, mut history) = (listener.address, History::start());
    let site = Arc::new(Site {
        is_loopback: address.ip().is_loopback(),
        interval: args.watch.interval,
        latest: Mutex::new(Pages::new(first, &history)),
        explainer: Explainer::new(),
    });
    let shared = Arc::clone(&site);
    listener.serve(move |request| shared.respond(request))?;
    println!("The dashboard is at http://{address}/ and the metrics at http://{address}/metrics");

    let mut reported = Vec::new();
    loop {
        let poll = watcher.next_poll();
        let unread = poll.snapshot.values().filter_map(|node| node.listing_error());
        let errors: Vec<String> =
            poll.summary.errors().cloned().chain(unread.map(Into::into)).collect();
        history.record(&poll.summary);
        *site.latest() = Pages::new(poll, &history);
        for error in errors.iter().filter(|error| !reported.contains(*error)) {
            eprintln!("warning: {error}");
        }
        reported = errors;
    }
}

impl Site {
    fn latest(&self) -> MutexGuard<'_, Arc<Pages>> {
        self.latest.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn respond(&self, request: &Request) -> Reply {
        let pages = Arc::clone(&self.latest());
        let mut reply = match request.uri.path() {
            _ if request.method != Method::GET => {
                reply(StatusCode::METHOD_NOT_ALLOWED, PLAIN, "Only GET is allowed.\n")
            }
            "/metrics" => reply(StatusCode::OK, metrics::CONTENT_TYPE, pages.metrics()),
            // Another site could read key names by pointing a name of its own at 127.0.0.1.
            "/data" | "/explain" if self.is_loopback && !is_local(request) => {
                reply(StatusCode::FORBIDDEN, PLAIN, "Open this page as localhost or 127.0.0.1.\n")
            }
            "/data" => match pages.data(self.interval) {
                Ok(data) => reply(StatusCode::OK, JSON, data),
                Err(error) => reply(StatusCode::INTERNAL_SERVER_ERROR, PLAIN, error),
            },
            "/explain" => {
                let query = request.uri.query().unwrap_or_default();
                match self.explainer.explain(query, &pages.poll.snapshot) {
                    Ok(json) => reply(StatusCode::OK, JSON, json),
                    Err((status, why)) => reply(status, PLAIN, why),
                }
            }
            path => match assets::at(path) {
                Some((content_type, text)) => reply(StatusCode::OK, content_type, text),
                None => reply(StatusCode::NOT_FOUND, PLAIN, "There is only / and /metrics.\n"),
            },
        };
        let headers = reply.headers_mut();
        headers.insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static(CONTENT_POLICY));
        headers.insert(ALLOW, HeaderValue::from_static("GET"));
        reply
    }
}

impl Pages {
    fn new(poll: Poll, history: &History) -> Arc<Self> {
        let history = history.clone();
        Arc::new(Self { poll, history, metrics: OnceLock::new(), data: OnceLock::new() })
    }

    fn metrics(&self) -> Bytes {
        let render = || metrics::render(&self.poll).into_bytes().into_boxed_slice().into();
        self.metrics.get_or_init(render).clone()
    }

    fn data(&self, interval: Duration) -> Result<Bytes, String> {
        let render = || {
            let (now, points) = (&self.poll.summary, self.history.points());
            let json = serde_json::to_vec(&Data { interval_ms: interval.as_millis(), now, points });
            json.map(Bytes::from).map_err(|error| error.to_string())
        };
        self.data.get_or_init(render).clone()
    }
}

fn is_local(request: &Request) -> bool {
    let host = request.headers.get(HOST).and_then(|it| Authority::try_from(it.as_bytes()).ok());
    host.is_some_and(|it| {
        it.host().eq_ignore_ascii_case("localhost")
            || it.host().trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
    })
}
