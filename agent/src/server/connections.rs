//! A port's connections, how it makes room when it is full, and how it stops.
//!
//! A connection is never closed while its client is using it, since the client would lose a request. When the port is
//! full and another client connects, one of two things makes room, whichever comes first:
//!
//! - The next reply says `Connection: close`. That client connects again and waits its turn, so any number of busy
//!   clients are served.
//! - A connection that has been idle for a while is closed. So idle and half-sent connections cannot keep a caller out,
//!   and no timer has to wake the agent to close them.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::{Either, FutureExt, ready, select};
use hyper::Request;
use hyper::body::Incoming;
use hyper::header::{CONNECTION, HeaderValue};
use hyper::http::request::Parts;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, oneshot};
use tokio::task::{spawn_local, yield_now};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::io::InspectReader;

use crate::metrics::METRICS;
use crate::reply::Reply;

/// Request line and headers together. More gets 431.
const MAX_HEAD_BYTES: usize = 16 * 1024;
/// A head above this size makes hyper grow the connection's buffer, which triples what the connection costs. No cloud
/// client sends one, and the memory limit has no room for a whole port of them.
const LARGE_HEAD_BYTES: usize = 8 * 1024 - 1;
const MAX_LARGE_CONNECTIONS: usize = 64;
/// How long a full port waits for a connection's first request, and for each later one.
const FIRST_REQUEST_GRACE: Duration = Duration::from_millis(250);
const NEXT_REQUEST_GRACE: Duration = Duration::from_secs(1);
/// How long a port that is stopping waits for a connection's first request.
pub const SHUTDOWN_GRACE: Duration = Duration::from_secs(2);
const ACCEPT_RETRY: Duration = Duration::from_millis(50);
/// The length of the kernel's queue of connections that have not been accepted yet.
pub const BACKLOG: u16 = 1024;

#[async_trait::async_trait(?Send)]
pub trait Handler {
    /// The reply, if it needs no waiting. `None` leaves the request to [`Self::handle`].
    ///
    /// That saves a future, and a buffer too: a request that waits holds the connection's own, so hyper allocates
    /// another to see whether the client has hung up. With a reply, the handler may take memory from `head` for it.
    fn handle_at_once(&self, _head: &mut Parts, _received: Instant) -> Option<Reply> {
        None
    }

    async fn handle(&self, head: Parts, body: Incoming, received: Instant) -> Reply;

    /// Awaited before each connection is accepted.
    async fn pace(&self) {
        yield_now().await;
    }
}

pub struct Port {
    name: &'static str,
    limit: usize,
    /// Not a type parameter, so that the binary holds one copy of hyper's server and not one for each port.
    handler: Rc<dyn Handler>,
    open: RefCell<Vec<Rc<Connection>>>,
    /// Accepted, but not served until there is room. They are kept here so that they outlive [`Self::accept`].
    waiting: RefCell<VecDeque<TcpStream>>,
    /// A new connection is waiting, so the next reply is to close its own.
    needs_room: Cell<bool>,
    shutting_down: Cell<bool>,
    connection_closed: Notify,
}

struct Connection {
    /// From when it counts as idle. `None` while a request is being answered.
    idle_from: Cell<Option<Instant>>,
    bytes_since_reply: Cell<usize>,
    is_large: Cell<bool>,
    has_had_reply: Cell<bool>,
    close: Cell<Option<oneshot::Sender<Close>>>,
}

enum Close {
    Now,
    /// If no request is being answered, that is now too.
    AfterReply,
}

impl Connection {
    fn new(close: oneshot::Sender<Close>) -> Self {
        Self {
            idle_from: Cell::new(Some(Instant::now() + FIRST_REQUEST_GRACE)),
            bytes_since_reply: Cell::new(0),
            is_large: Cell::new(false),
            has_had_reply: Cell::new(false),
            close: Cell::new(Some(close)),
        }
    }

    fn close(&self, when: Close) {
        if let Some(close) = self.close.take() {
            let _ = close.send(when);
        }
    }
}

impl Port {
    pub fn new(name: &'static str, limit: usize, handler: Rc<dyn Handler>) -> Rc<Self> {
        Rc::new(Self {
            name,
            limit,
            handler,
            open: RefCell::default(),
            waiting: RefCell::default(),
            needs_room: Cell::new(false),
            shutting_down: Cell::new(false),
            connection_closed: Notify::new(),
        })
    }

    pub async fn accept(self: &Rc<Self>, listener: &TcpListener) {
        loop {
            self.handler.pace().await;
            let Ok((stream, _)) = listener.accept().await else {
                // Out of descriptors: free one, or wait for one, but never spin.
                match self.longest_idle(|_| true) {
                    Some((_, index)) => self.evict(index),
                    None => sleep(ACCEPT_RETRY).await,
                }
                continue;
            };
            self.waiting.borrow_mut().push_back(stream);
            self.serve_waiting().await;
        }
    }

    /// Stops listening, and answers every client that had connected by then.
    ///
    /// A client expects that a connection which it reuses may have been closed, and then makes another. It reports the
    /// loss of a new connection as an error, so those get some time to send their request.
    pub async fn shut_down(self: &Rc<Self>, listener: TcpListener) {
        self.shutting_down.set(true);
        self.waiting.borrow_mut().extend(take_backlog_and_close(listener));
        for connection in self.open.borrow().iter().filter(|connection| connection.has_had_reply.get()) {
            connection.close(Close::AfterReply);
        }
        self.serve_waiting().await;
        let _ = timeout(SHUTDOWN_GRACE, self.wait_until_empty()).await;
        for connection in self.open.borrow().iter() {
            connection.close(Close::AfterReply);
        }
        self.wait_until_empty().await;
    }

    async fn wait_until_empty(&self) {
        while !self.open.borrow().is_empty() {
            self.connection_closed.notified().await;
        }
    }

    async fn serve_waiting(self: &Rc<Self>) {
        while !self.waiting.borrow().is_empty() {
            self.make_room().await;
            let Some(stream) = self.waiting.borrow_mut().pop_front() else { return };
            let (close, told_to_close) = oneshot::channel();
            let connection = Rc::new(Connection::new(close));
            self.open.borrow_mut().push(connection.clone());
            spawn_local(self.clone().serve(stream, connection, told_to_close));
        }
    }

    async fn make_room(&self) {
        while self.open.borrow().len() >= self.limit {
            let now = Instant::now();
            let look_again = match self.longest_idle(|_| true) {
                Some((idle_from, index)) if idle_from <= now => {
                    self.evict(index);
                    break;
                }
                Some((idle_from, _)) => idle_from,
                None => now + NEXT_REQUEST_GRACE,
            };
            self.needs_room.set(true);
            let _ = timeout_at(look_again, self.connection_closed.notified()).await;
        }
        self.needs_room.set(false);
    }

    /// Of the candidates that are not being answered, the one that counts as idle first: its time and its index.
    fn longest_idle(&self, is_candidate: fn(&Connection) -> bool) -> Option<(Instant, usize)> {
        let open = self.open.borrow();
        let candidates = open.iter().enumerate().filter(|(_, connection)| is_candidate(connection));
        candidates.filter_map(|(index, connection)| Some((connection.idle_from.get()?, index))).min()
    }

    fn evict(&self, index: usize) {
        self.open.borrow_mut().swap_remove(index).close(Close::Now);
        METRICS.connections_dropped.with_label_values(&[self.name]).inc();
    }

    fn note_bytes_read(&self, connection: &Connection, count: usize) {
        connection.bytes_since_reply.update(|total| total.saturating_add(count));
        if connection.bytes_since_reply.get() > LARGE_HEAD_BYTES && !connection.is_large.replace(true) {
            self.limit_large_connections();
        }
    }

    #[cold]
    fn limit_large_connections(&self) {
        let count = self.open.borrow().iter().filter(|connection| connection.is_large.get()).count();
        if count > MAX_LARGE_CONNECTIONS
            && let Some((_, index)) = self.longest_idle(|connection| connection.is_large.get())
        {
            self.evict(index);
        }
    }

    fn finish_reply(&self, connection: &Connection, reply: &mut Reply, now: Instant) {
        connection.idle_from.set(Some(now + NEXT_REQUEST_GRACE));
        connection.bytes_since_reply.set(0);
        connection.has_had_reply.set(true);
        if self.needs_room.replace(false) || self.shutting_down.get() {
            reply.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
    }

    async fn serve(
        self: Rc<Self>,
        stream: TcpStream,
        connection: Rc<Connection>,
        told_to_close: oneshot::Receiver<Close>,
    ) {
        let stream = InspectReader::new(stream, |bytes| self.note_bytes_read(&connection, bytes.len()));
        let service = service_fn(|request: Request<Incoming>| {
            let received = Instant::now();
            let (mut head, body) = request.into_parts();
            if let Some(mut reply) = self.handler.handle_at_once(&mut head, received) {
                self.finish_reply(&connection, &mut reply, received);
                return ready(Ok::<_, Infallible>(reply)).left_future();
            }
            let answer = self.handler.handle(head, body, received);
            let later = async {
                connection.idle_from.set(None);
                let mut reply = answer.await;
                self.finish_reply(&connection, &mut reply, Instant::now());
                Ok(reply)
            };
            later.right_future()
        });
        let mut builder = http1::Builder::new();
        // One small copy and a plain send cost less than a vectored write.
        builder.max_buf_size(MAX_HEAD_BYTES).title_case_headers(true).writev(false);
        let mut http = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
        if matches!(select(&mut http, told_to_close).await, Either::Right((Ok(Close::AfterReply), _))) {
            http.as_mut().graceful_shutdown();
            let _ = http.await;
        }
        self.open.borrow_mut().retain(|other| !Rc::ptr_eq(other, &connection));
        self.connection_closed.notify_one();
    }
}

/// The kernel resets the connections that are still in a listener's queue when it is closed.
fn take_backlog_and_close(listener: TcpListener) -> Vec<TcpStream> {
    // Unlike tokio's listener, this one asks the kernel each time. It stays non-blocking, so it fails once the queue is
    // empty. Linux queues one more connection than it was asked to.
    let Ok(listener) = listener.into_std() else { return Vec::new() };
    let queued = listener.incoming().take(usize::from(BACKLOG) + 1).map_while(Result::ok);
    let register = |stream: std::net::TcpStream| {
        stream.set_nonblocking(true)?;
        TcpStream::from_std(stream)
    };
    queued.map(register).filter_map(Result::ok).collect()
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use tokio::task::LocalSet;

    use super::*;

    struct NeverAsked;

    #[async_trait::async_trait(?Send)]
    impl Handler for NeverAsked {
        async fn handle(&self, head: Parts, _body: Incoming, _received: Instant) -> Reply {
            panic!("unexpected request: {head:?}")
        }
    }

    async fn time_to_shut_down(listener: TcpListener) -> Duration {
        let began = Instant::now();
        LocalSet::new().run_until(Port::new("proxy", 8, Rc::new(NeverAsked)).shut_down(listener)).await;
        began.elapsed()
    }

    #[tokio::test(start_paused = true)]
    async fn a_port_with_no_client_stops_at_once() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        assert_eq!(time_to_shut_down(listener).await, Duration::ZERO);
    }

    #[tokio::test(start_paused = true)]
    async fn a_client_that_never_asks_delays_the_stop_by_two_seconds() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut silent = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        assert_eq!(time_to_shut_down(listener).await.as_secs(), 2);
        assert_eq!(silent.read(&mut [0]).unwrap(), 0);
    }
}
