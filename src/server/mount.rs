//! The HTTP routes as a service for a program's own server.

use std::convert::Infallible;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll};

use http_body_util::{BodyExt, Either, Full};
use hyper::body::{Body, Bytes, Frame, SizeHint};
use hyper::header::{HOST, HeaderValue, LOCATION};
use hyper::{Request, Response, StatusCode, Uri};
use leister_core::remote::config_error;

use super::access::Access;
use super::config::ServerConfig;
use super::context::Context;
use super::failure::Failure;
use super::http::{AnyBody, RequestBody, refuse, respond};
use crate::{Client, Error};

/// Every HTTP route of a running topology, as a `tower` and a `hyper` service. It needs a Tokio runtime with timers.
///
/// ```
/// use leister::prelude::*;
/// use leister::server::{Routes, ServerConfig};
///
/// # let topology = Topology::new("shouting");
/// # topology.new_drpc_stream("shout").map(|text| text.to_uppercase()).reply();
/// let running = topology.start(Config::new())?;
/// let routes = Routes::new(running.client(), &ServerConfig::new().token("s3cret"))?;
/// let app: axum::Router = axum::Router::new().nest_service("/leister/", routes);
/// # anyhow::Ok(())
/// ```
#[derive(Clone)]
pub struct Routes {
    context: Arc<Context>,
    prefix: Arc<str>,
}

impl Routes {
    /// The routes with the token, opt-ins and limits of `config`. Addresses, TLS and connections are the program's.
    ///
    /// They cannot tell who reaches the port, so they need a [`token`](ServerConfig::token) or
    /// [`allow_unauthenticated`](ServerConfig::allow_unauthenticated).
    pub fn new(client: Client, config: &ServerConfig) -> Result<Self, Error> {
        if config.token.is_none() && !config.allow_unauthenticated {
            return Err(config_error(
                "anyone who reaches mounted routes could query; set a token or, if your server guards them, \
                 `allow_unauthenticated`",
            ));
        }
        let access = Access::new(config, false)?;
        let context = Context::new(Arc::new(client.clone()), access, config.limits.checked()?);
        Ok(Self { context: Arc::new(context.opted_in(config, Some(&client))), prefix: "".into() })
    }

    /// Answers below this path, such as `/leister`. A router that strips the prefix itself, as axum's `nest_service`
    /// does, needs none.
    #[must_use]
    pub fn prefix(self, path: &str) -> Self {
        let path = path.trim_matches('/');
        Self { prefix: if path.is_empty() { "".into() } else { format!("/{path}").into() }, ..self }
    }

    fn answer(&self, request: Request<RequestBody>) -> Answering {
        let routes = self.clone();
        Box::pin(async move { Ok(routes.respond(request).await.map(RoutesBody)) })
    }

    async fn respond(&self, mut request: Request<RequestBody>) -> Response<AnyBody> {
        let uri = request.uri().clone();
        if !self.prefix.is_empty() && uri.path() == &*self.prefix {
            return self.redirect_to_folder();
        }
        let below = uri.path_and_query().and_then(|path| path.as_str().strip_prefix(&*self.prefix));
        let Some(below) =
            below.filter(|path| path.starts_with('/')).and_then(|path| path.parse::<Uri>().ok())
        else {
            return refuse(Failure::refused(StatusCode::NOT_FOUND, "no such page"));
        };
        *request.uri_mut() = below;
        // HTTP/2 names the host in the URI alone.
        if let Some(host) = uri.authority().and_then(|host| HeaderValue::from_str(host.as_str()).ok()) {
            request.headers_mut().entry(HOST).or_insert(host);
        }
        respond(&self.context, request).await
    }

    /// The dashboard's links are relative, so its address must end in a slash.
    fn redirect_to_folder(&self) -> Response<AnyBody> {
        let folder = format!("./{}/", self.prefix.rsplit('/').next().unwrap_or_default());
        let mut response = Response::new(Either::Left(Full::default()));
        *response.status_mut() = StatusCode::TEMPORARY_REDIRECT;
        response.headers_mut().extend(HeaderValue::from_str(&folder).ok().map(|folder| (LOCATION, folder)));
        response
    }
}

type Answering = Pin<Box<dyn Future<Output = Result<Response<RoutesBody>, Infallible>> + Send>>;

impl<B> hyper::service::Service<Request<B>> for Routes
where
    B: Body<Data = Bytes, Error: Into<Box<dyn std::error::Error + Send + Sync>>> + Send + 'static,
{
    type Response = Response<RoutesBody>;
    type Error = Infallible;
    type Future = Answering;

    fn call(&self, request: Request<B>) -> Answering {
        self.answer(request.map(|body| body.map_err(Into::into).boxed_unsync()))
    }
}

impl<B> tower_service::Service<Request<B>> for Routes
where
    B: Body<Data = Bytes, Error: Into<Box<dyn std::error::Error + Send + Sync>>> + Send + 'static,
{
    type Response = Response<RoutesBody>;
    type Error = Infallible;
    type Future = Answering;

    fn poll_ready(&mut self, _: &mut task::Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Answering {
        hyper::service::Service::call(self, request)
    }
}

/// The body of a response of the [`Routes`].
pub struct RoutesBody(AnyBody);

impl Body for RoutesBody {
    type Data = Bytes;
    type Error = Box<dyn std::error::Error + Send + Sync>;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut task::Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        Pin::new(&mut self.0).poll_frame(cx)
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.0.size_hint()
    }
}

impl fmt::Debug for Routes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Routes").field("prefix", &self.prefix).finish_non_exhaustive()
    }
}

impl fmt::Debug for RoutesBody {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RoutesBody").finish_non_exhaustive()
    }
}
