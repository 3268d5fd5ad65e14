//! `serve`: answers HTTP requests from the latest poll, so no request reaches Redis.

mod history;
pub mod metrics;

use crate::target::Target;
use crate::watch::{self, Snapshot, Summary, Watcher};
use anyhow::{Context, Result, bail};
use history::History;
use oxhttp::model::header::{
    ALLOW, CACHE_CONTROL, CONNECTION, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS,
};
use oxhttp::model::{Body, Method, Request, Response, StatusCode};
use std::net::{IpAddr, TcpListener};
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

const PAGE: &str = include_str!("../../dashboard/page.html");
const STYLE: &str = include_str!("../../dashboard/page.css");
const SCRIPT: &str = include_str!("../../dashboard/page.js");
const PLAIN: &str = "text/plain; charset=utf-8";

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
    snapshot: Snapshot,
    history: History,
}

pub fn run(target: Target, args: &Args) -> Result<()> {
    let mut watcher = Watcher::new(target, true)?;
    let first = watcher.poll();
    let cannot_listen = || format!("cannot listen on {} (--listen takes HOST:PORT)", args.listen);
    // The HTTP server resolves no names, and would not tell which port it got for port 0.
    let address = TcpListener::bind(&args.listen).with_context(cannot_listen)?.local_addr()?;
    let site = Arc::new(RwLock::new(Site {
        is_loopback: address.ip().is_loopback(),
        history: History::new(Summary::between(&first, &first)),
        snapshot: first.clone(),
    }));

    let shared = Arc::clone(&site);
    oxhttp::Server::new(move |request| {
        let response = shared.read().unwrap_or_else(PoisonError::into_inner).respond(request);
        response.unwrap_or_else(|error| {
            let mut response = Response::new(Body::from(error.to_string()));
            *response.status_mut() = StatusCode::INTERNAL_SERVER_ERROR;
            response
        })
    })
    .bind(address)
    .with_global_timeout(Duration::from_secs(30))
    .with_max_concurrent_connections(128)
    .spawn()
    .with_context(cannot_listen)?;
    println!("The dashboard is at http://{address}/ and the metrics at http://{address}/metrics");

    let mut reported = Vec::new();
    for (snapshot, summary) in watcher.stream(first, &args.watch) {
        for error in summary.errors.iter().filter(|error| !reported.contains(*error)) {
            eprintln!("warning: {error}");
        }
        reported.clone_from(&summary.errors);
        let mut site = site.write().unwrap_or_else(PoisonError::into_inner);
        site.snapshot = snapshot;
        site.history.record(summary);
    }
    bail!("polling has stopped")
}

impl Site {
    fn respond(&self, request: &Request<Body>) -> Result<Response<Body>> {
        let nonce = format!("{:032x}", rand::random::<u128>());
        let (status, kind, body) = match request.uri().path() {
            _ if request.method() != Method::GET => {
                (StatusCode::METHOD_NOT_ALLOWED, PLAIN, "Only GET is allowed.\n".into())
            }
            "/" => (StatusCode::OK, "text/html; charset=utf-8", page(&nonce)),
            "/metrics" => (StatusCode::OK, metrics::CONTENT_TYPE, metrics::render(&self.snapshot)),
            // Another site could read key names by pointing a name of its own at 127.0.0.1.
            "/data" if self.is_loopback && !is_local(request.uri().host()) => {
                (StatusCode::FORBIDDEN, PLAIN, "Open this page as localhost or 127.0.0.1.\n".into())
            }
            "/data" => (StatusCode::OK, "application/json", serde_json::to_string(&self.history)?),
            _ => (StatusCode::NOT_FOUND, PLAIN, "There is only / and /metrics.\n".into()),
        };
        let policy = format!(
            "default-src 'none'; connect-src 'self'; img-src data:; \
             script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'"
        );
        Ok(Response::builder()
            .status(status)
            .header(CONTENT_TYPE, kind)
            .header(CONTENT_SECURITY_POLICY, policy)
            .header(X_CONTENT_TYPE_OPTIONS, "nosniff")
            .header(CACHE_CONTROL, "no-store")
            .header(ALLOW, "GET")
            .header(CONNECTION, "close")
            .body(Body::from(body))?)
    }
}

fn page(nonce: &str) -> String {
    PAGE.replace("<!-- style -->", &format!("<style nonce=\"{nonce}\">{STYLE}</style>")).replace(
        "<!-- script -->",
        &format!("<script type=\"module\" nonce=\"{nonce}\">{SCRIPT}</script>"),
    )
}

fn is_local(host: Option<&str>) -> bool {
    host.is_some_and(|host| {
        host.eq_ignore_ascii_case("localhost")
            || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
    })
}
