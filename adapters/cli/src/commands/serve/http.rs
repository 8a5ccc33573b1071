//! The HTTP side: one thread, one request per connection, and a deadline and a size limit on each.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::header::{ALLOW, CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, LocalSet};

const METRICS_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";
const REQUEST_DEADLINE: Duration = Duration::from_secs(3);
/// For the request and its answer together. It is Prometheus' default scrape timeout.
const CONNECTION_DEADLINE: Duration = Duration::from_secs(10);
const MAX_REQUEST_BYTES: usize = 16 << 10;
/// Well below the usual limit of 1024 descriptors, of which the GPUs' files take their share.
const MAX_CONNECTIONS: usize = 256;

/// Serves what `page` gives at `/metrics`, for as long as the process lives.
pub fn serve(listener: std::net::TcpListener, page: impl Fn() -> Bytes + 'static) -> Result<Infallible> {
    listener.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    LocalSet::new().block_on(&runtime, async {
        let (listener, page) = (TcpListener::from_std(listener)?, Rc::new(page));
        let mut open: VecDeque<JoinHandle<()>> = VecDeque::new();
        loop {
            let accepted = listener.accept().await;
            open.retain(|connection| !connection.is_finished());
            // A scrape takes a millisecond, so when places or descriptors run out the oldest is an idle one.
            if (accepted.is_err() || open.len() >= MAX_CONNECTIONS)
                && let Some(oldest) = open.pop_front()
            {
                oldest.abort();
            }
            match accepted {
                Ok((stream, _)) => open.push_back(tokio::task::spawn_local(converse(stream, page.clone()))),
                Err(_) => tokio::time::sleep(Duration::from_millis(1)).await,
            }
        }
    })
}

async fn converse(stream: TcpStream, page: Rc<impl Fn() -> Bytes>) {
    let service = service_fn(|request| std::future::ready(Ok::<_, Infallible>(answer(&request, &*page))));
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(REQUEST_DEADLINE)
        .max_buf_size(MAX_REQUEST_BYTES)
        .keep_alive(false)
        .half_close(true)
        .serve_connection(TokioIo::new(stream), service);
    // A client that is too slow or speaks no HTTP is dropped. Logging it would let it fill the journal.
    let _ = tokio::time::timeout(CONNECTION_DEADLINE, connection).await;
}

fn answer(request: &Request<Incoming>, page: &impl Fn() -> Bytes) -> Response<Full<Bytes>> {
    let text = |status, text: &'static str| (status, "text/plain; charset=utf-8", Bytes::from(text));
    let (status, content_type, body) = match (request.method(), request.uri().path()) {
        (&Method::GET | &Method::HEAD, "/metrics") => (StatusCode::OK, METRICS_TYPE, page()),
        (&Method::GET | &Method::HEAD, "/") => text(StatusCode::OK, "smitap: the metrics are at /metrics\n"),
        (&Method::GET | &Method::HEAD, _) => text(StatusCode::NOT_FOUND, "the metrics are at /metrics\n"),
        _ => text(StatusCode::METHOD_NOT_ALLOWED, "this server is read-only\n"),
    };
    let mut response = Response::new(Full::new(body));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response.headers_mut().insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
    response
}
