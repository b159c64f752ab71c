//! A port's connections. When it is full, the one idle the longest makes room, so idle and half-sent connections
//! cannot keep a caller out, and no timer has to wake the agent to close them.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use tokio::task::{spawn_local, yield_now};
use tokio::time::sleep;

use super::reply::Reply;
use crate::metrics::METRICS;

/// Request line and headers together. More gets 431.
const LONGEST_HEAD: usize = 16 * 1024;
const ACCEPT_RETRY: Duration = Duration::from_millis(50);

pub trait Handler: 'static {
    fn handle(&self, request: Request<Incoming>) -> impl Future<Output = Reply>;

    /// Awaited before each connection is accepted.
    fn pace(&self) -> impl Future<Output = ()> {
        yield_now()
    }
}

pub struct Port<H> {
    name: &'static str,
    limit: usize,
    handler: H,
    open: RefCell<Vec<Rc<Connection>>>,
    ticks: Cell<u64>,
    finishing: Cell<bool>,
    closed_one: Notify,
}

struct Connection {
    /// The port's tick when it last became idle; `None` while a request is being answered.
    idle_since: Cell<Option<u64>>,
    close: Notify,
}

impl<H: Handler> Port<H> {
    pub fn new(name: &'static str, limit: usize, handler: H) -> Rc<Self> {
        let (open, ticks, finishing, closed_one) = Default::default();
        Rc::new(Self { name, limit, handler, open, ticks, finishing, closed_one })
    }

    pub async fn accept(self: &Rc<Self>, listener: TcpListener) {
        loop {
            self.handler.pace().await;
            match listener.accept().await {
                Ok((stream, _)) if self.open.borrow().len() < self.limit || self.close_idlest() => {
                    let connection = Rc::new(Connection { idle_since: self.tick().into(), close: Notify::new() });
                    self.open.borrow_mut().push(connection.clone());
                    spawn_local(self.clone().serve(stream, connection));
                }
                Ok(_) => METRICS.connections_dropped.with_label_values(&[self.name]).inc(),
                // Out of descriptors: free one, or wait for one, but never spin.
                Err(_) if self.close_idlest() => {}
                Err(_) => sleep(ACCEPT_RETRY).await,
            }
        }
    }

    /// Lets every request in flight finish, and closes the rest.
    pub async fn finish(&self) {
        self.finishing.set(true);
        self.open.borrow().iter().for_each(|connection| connection.close.notify_one());
        while !self.open.borrow().is_empty() {
            self.closed_one.notified().await;
        }
    }

    fn tick(&self) -> Option<u64> {
        Some(self.ticks.replace(self.ticks.get() + 1))
    }

    fn close_idlest(&self) -> bool {
        let mut open = self.open.borrow_mut();
        let idle = open.iter().enumerate().filter_map(|(index, it)| Some((it.idle_since.get()?, index)));
        let Some((_, index)) = idle.min() else { return false };
        open.swap_remove(index).close.notify_one();
        METRICS.connections_dropped.with_label_values(&[self.name]).inc();
        true
    }

    async fn serve(self: Rc<Self>, stream: TcpStream, connection: Rc<Connection>) {
        let service = service_fn(|request| async {
            connection.idle_since.set(None);
            let reply = self.handler.handle(request).await;
            connection.idle_since.set(self.tick());
            Ok::<_, Infallible>(reply)
        });
        let mut builder = http1::Builder::new();
        // One small copy and a plain send cost less than a vectored write.
        builder.max_buf_size(LONGEST_HEAD).title_case_headers(true).writev(false);
        let mut http = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
        tokio::select! {
            biased;
            _ = &mut http => {}
            () = connection.close.notified() => if self.finishing.get() {
                http.as_mut().graceful_shutdown();
                let _ = http.await;
            },
        }
        self.open.borrow_mut().retain(|other| !Rc::ptr_eq(other, &connection));
        self.closed_one.notify_one();
    }
}
