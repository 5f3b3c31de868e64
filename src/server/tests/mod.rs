//! The server alone, over real sockets, in front of a scripted service.

mod access;
mod http;
mod lifecycle;
mod limits;
mod storm;
mod thrift;
mod thrift_fuzz;
#[cfg(feature = "tls")]
mod tls;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::{Listeners, Server, ServerConfig};
use crate::drpc::Service;
use crate::metrics::{Graph, Metrics, Status};
use crate::pending::{Promise, pending};
use crate::{Answer, Error, ErrorKind, Pending};
use harness::eventually;
use harness::http::{self as client, Client, get};

const ANY_PORT: &str = "127.0.0.1:0";

#[derive(Default)]
struct Scripted {
    status: Mutex<Status>,
    held: Mutex<Vec<Promise<Answer<String>>>>,
}

impl Service for Scripted {
    fn execute(&self, function: &str, args: String) -> Pending<Answer<String>> {
        let answer = |value| Pending::ready(Ok(Answer { value, txid: 7 }));
        let kind = match function {
            "echo" => return answer(args),
            "length" => return answer(args.len().to_string()),
            "pad" => return answer(" ".repeat(args.parse().unwrap())),
            "hold" => {
                let (promise, pending) = pending();
                self.held.lock().push(promise);
                return pending;
            }
            "failed" => ErrorKind::Failed,
            "timeout" => ErrorKind::Timeout,
            "overloaded" => ErrorKind::Overloaded,
            "stopped" => ErrorKind::Stopped,
            "corrupt" => ErrorKind::Corrupt,
            _ => ErrorKind::NotFound,
        };
        Pending::ready(Err(Error::new(kind, format_args!("{function} said no"))))
    }

    fn functions(&self) -> Vec<String> {
        vec!["echo".into()]
    }

    fn status(&self) -> Status {
        *self.status.lock()
    }

    fn metrics(&self) -> Metrics {
        Metrics { topology: "scripted".into(), committed: 9, ..Metrics::default() }
    }

    fn graph(&self) -> Graph {
        Graph::default()
    }
}

struct Serving {
    http: SocketAddr,
    thrift: SocketAddr,
    service: Arc<Scripted>,
    server: Server,
}

fn serve(config: ServerConfig) -> Serving {
    let listeners = Listeners::bind(&config.http(ANY_PORT).thrift(ANY_PORT)).unwrap();
    let service = Arc::new(Scripted::default());
    Serving {
        http: listeners.http_addr().unwrap(),
        thrift: listeners.thrift_addr().unwrap(),
        server: listeners.serve(service.clone(), None).unwrap(),
        service,
    }
}

/// The default settings, with a moment in place of their five idle minutes.
fn quick_to_idle() -> ServerConfig {
    let mut config = ServerConfig::new();
    config.limits.idle_timeout = Duration::from_millis(200);
    config
}

/// Returns once the idle time-out has passed, which an HTTP connection shows by closing.
fn let_idle(serving: &Serving) {
    assert_eq!(Client::new(serving.http).rest(), b"");
}

#[track_caller]
fn assert_refused(config: ServerConfig, saying: &str) {
    let error = Listeners::bind(&config).err().unwrap();
    assert_eq!(error.kind(), ErrorKind::Config);
    assert!(error.to_string().contains(saying), "{error}");
}
