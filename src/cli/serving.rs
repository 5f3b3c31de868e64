//! The flags that go with `--serve`.

use std::path::PathBuf;

use crate::server::{ServerConfig, is_loopback};

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
#[group(id = "leister-serving", multiple = true, requires = "serve")]
pub(super) struct Serving {
    /// Where to serve HTTP, or `off` [default: 127.0.0.1:3774]
    #[arg(long, value_name = "ADDR", help_heading = "Serving")]
    http: Option<String>,
    /// Where to serve Storm's Thrift protocol, or `off` [default: off]
    #[arg(long, value_name = "ADDR", help_heading = "Serving")]
    thrift: Option<String>,
    /// A file with the token that HTTP clients must send [default: $LEISTER_TOKEN]
    #[arg(long, value_name = "FILE", help_heading = "Serving")]
    token_file: Option<PathBuf>,
    /// Serve HTTPS with this PEM certificate chain
    #[arg(long, value_name = "FILE", requires = "tls_key", help_heading = "Serving")]
    tls_cert: Option<PathBuf>,
    /// The PEM key of that certificate
    #[arg(long, value_name = "FILE", requires = "tls_cert", help_heading = "Serving")]
    tls_key: Option<PathBuf>,
    /// Let a port that no token guards listen off loopback
    #[arg(long, help_heading = "Serving")]
    allow_unauthenticated: bool,
    /// Without a token, accept this name in the Host header too
    #[arg(long, value_name = "NAME", help_heading = "Serving")]
    allow_host: Vec<String>,
    /// Take `leister pause`, `resume` and `backup`. It needs a token
    #[arg(long, help_heading = "Serving")]
    allow_control: bool,
    /// Show states, hot keys and bad tuples to the dashboard, `leister inspect --url` and /events [default: on loopback, without --allow-host]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", help_heading = "Serving")]
    show_data: Option<bool>,
}

impl Serving {
    pub fn scheme(&self) -> &'static str {
        if self.tls_cert.is_some() { "https" } else { "http" }
    }

    fn http_address(&self) -> &str {
        self.http.as_deref().unwrap_or("127.0.0.1:3774")
    }

    /// A further host name means a proxy, and so clients from elsewhere.
    pub fn shows_data(&self, server: Option<&ServerConfig>) -> bool {
        let address = server.and_then(ServerConfig::http_address).unwrap_or(self.http_address());
        self.show_data.unwrap_or_else(|| self.allow_host.is_empty() && is_loopback(address))
    }

    pub fn config(
        &self,
        answers_queries: bool,
        default_thrift: Option<&str>,
    ) -> anyhow::Result<ServerConfig> {
        let (mut server, guarded) = match (&self.token_file, std::env::var_os("LEISTER_TOKEN")) {
            (Some(file), _) => (ServerConfig::new().token_file(file), true),
            (None, Some(token)) => (ServerConfig::new().token(token.to_string_lossy()), true),
            (None, None) => (ServerConfig::new(), false),
        };
        let http = self.http_address();
        if http != "off" {
            server = server.http(http);
        }
        // Thrift carries no token, so left on it would be a way around one.
        match self.thrift.as_deref().or(default_thrift.filter(|_| !guarded)) {
            Some(address) if address != "off" && answers_queries => server = server.thrift(address),
            _ => {}
        }
        if self.allow_unauthenticated {
            server = server.allow_unauthenticated();
        }
        if self.allow_control {
            server = server.allow_control();
        }
        server = self.allow_host.iter().fold(server, ServerConfig::allow_host);
        match self.tls_cert.as_ref().zip(self.tls_key.as_ref()) {
            #[cfg(feature = "tls")]
            Some((certificates, key)) => Ok(server.tls(certificates, key)),
            #[cfg(not(feature = "tls"))]
            Some(_) => Err(super::features::missing_feature("tls")),
            None => Ok(server),
        }
    }
}
