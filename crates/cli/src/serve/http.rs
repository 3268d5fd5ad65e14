//! A small HTTP server in which no client can keep another waiting, or hold much memory.
//!
//! A connection has one request and a deadline. When there are too many, the oldest is closed, not
//! the newest refused: whoever asks and reads promptly is done long before becoming the oldest.

use anyhow::{Context, Result};
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::header::{self, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use std::collections::VecDeque;
use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::thread;
use std::time::Duration;
use tokio::net::TcpStream;
use tokio::task::{AbortHandle, JoinError};

pub const PLAIN: &str = "text/plain; charset=utf-8";

const MOST_CONNECTIONS: usize = 128;
const LARGE_REPLY_BYTES: usize = 1 << 20;
const MOST_LARGE_REPLIES: usize = 8;
const MOST_REQUEST_BYTES: usize = 64 << 10;
const TIME_TO_ASK: Duration = Duration::from_secs(10);
const TIME_IN_ALL: Duration = Duration::from_secs(30);
pub const HANDLER_THREADS: usize = 8;

pub type Request = hyper::http::request::Parts;
pub type Reply = Response<Bytes>;

pub fn reply(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Reply {
    let mut reply = Response::new(body.into());
    *reply.status_mut() = status;
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    reply.headers_mut().extend(headers.map(|(name, text)| (name, HeaderValue::from_static(text))));
    reply
}

pub struct Listener {
    socket: TcpListener,
    pub address: SocketAddr,
}

impl Listener {
    pub fn bind(address: &str) -> Result<Self> {
        let socket = TcpListener::bind(address)
            .with_context(|| format!("cannot listen on {address} (--listen takes HOST:PORT)"))?;
        socket.set_nonblocking(true)?;
        Ok(Self { address: socket.local_addr()?, socket })
    }

    /// Serves in the background until the program ends. The handler may block.
    pub fn serve(self, handler: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .max_blocking_threads(HANDLER_THREADS)
            .enable_all()
            .build()?;
        let socket = runtime.block_on(async { tokio::net::TcpListener::from_std(self.socket) })?;
        let server = Arc::new(Server {
            handler: Box::new(handler),
            connections: BoundedTasks::new(MOST_CONNECTIONS),
            large_replies: BoundedTasks::new(MOST_LARGE_REPLIES),
        });
        thread::spawn(move || runtime.block_on(server.accept_all(socket)));
        Ok(())
    }
}

struct Server {
    handler: Box<dyn Fn(&Request) -> Reply + Send + Sync>,
    connections: BoundedTasks,
    large_replies: BoundedTasks,
}

/// A connection's own task. It is set before the task first runs, as they share one thread.
type OwnTask = Arc<OnceLock<AbortHandle>>;

impl Server {
    async fn accept_all(self: Arc<Self>, socket: tokio::net::TcpListener) {
        loop {
            let Ok((stream, _)) = socket.accept().await else {
                // Out of file descriptors, most likely. The deadlines will free some.
                tokio::time::sleep(Duration::from_millis(50)).await;
                continue;
            };
            let own_task = OwnTask::default();
            let task = tokio::spawn(Arc::clone(&self).serve_one(stream, Arc::clone(&own_task)));
            self.connections.admit(own_task.get_or_init(|| task.abort_handle()));
            tokio::task::yield_now().await;
        }
    }

    async fn serve_one(self: Arc<Self>, stream: TcpStream, own_task: OwnTask) {
        let service = service_fn(|request| Arc::clone(&self).respond(request, own_task.clone()));
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(TIME_TO_ASK)
            .max_buf_size(MOST_REQUEST_BYTES)
            .keep_alive(false)
            .half_close(true)
            // Otherwise each connection might copy the body that they all share.
            .writev(true)
            .serve_connection(TokioIo::new(stream), service);
        // A client's failure is nothing to log.
        tokio::time::timeout(TIME_IN_ALL, connection).await.ok();
    }

    async fn respond(
        self: Arc<Self>,
        request: hyper::Request<Incoming>,
        own_task: OwnTask,
    ) -> Result<Response<Full<Bytes>>, JoinError> {
        let (server, (request, _)) = (Arc::clone(&self), request.into_parts());
        let reply = tokio::task::spawn_blocking(move || (server.handler)(&request)).await?;
        if let Some(task) = own_task.get().filter(|_| reply.body().len() > LARGE_REPLY_BYTES) {
            self.large_replies.admit(task);
        }
        Ok(reply.map(Full::new))
    }
}

/// A bounded number of tasks, in which a newcomer ends the oldest.
struct BoundedTasks {
    most: usize,
    tasks: Mutex<VecDeque<AbortHandle>>,
}

impl BoundedTasks {
    fn new(most: usize) -> Self {
        Self { most, tasks: Mutex::default() }
    }

    fn admit(&self, task: &AbortHandle) {
        let mut tasks = self.tasks.lock().unwrap_or_else(PoisonError::into_inner);
        tasks.retain(|task| !task.is_finished());
        if tasks.len() >= self.most
            && let Some(oldest) = tasks.pop_front()
        {
            oldest.abort();
        }
        tasks.push_back(task.clone());
    }
}
