//! What a URL says about the server and how to reach it.

use std::path::PathBuf;
use std::time::Duration;

use leister_core::Error;
use leister_core::remote::{DEFAULT_TIMEOUT, check_credentials, config_error};
use mysql::{Opts, OptsBuilder, SslOpts};
use percent_encoding::percent_decode_str;

const FORM: &str = "write mysql://user[:password]@host[:port]/database";

#[derive(Clone)]
pub(crate) struct Settings {
    options: Opts,
    pub ssl_mode: SslMode,
    pub ca_file: Option<PathBuf>,
    pub timeout: Duration,
}

/// As the server's own client has them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum SslMode {
    Disabled,
    Preferred,
    Required,
    VerifyCa,
    VerifyIdentity,
}

impl Settings {
    pub fn parse(url: &str) -> Result<Self, Error> {
        let Some(rest) = url.strip_prefix("mysql://").or(url.strip_prefix("mariadb://")) else {
            return Err(config_error(format_args!("this is not a MySQL URL; {FORM}")));
        };
        check_credentials(url)?;
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let options = Opts::from_url(&format!("mysql://{rest}"));
        let options = options.map_err(|error| config_error(format_args!("{error}; {FORM}")))?;
        // Otherwise the client leaves a loopback address for whatever socket the server names.
        let mut options = OptsBuilder::from_opts(options).prefer_socket(false);
        let (mut ssl_mode, mut ca_file) = (None, None);
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or_default();
            let value = percent_decode_str(value).decode_utf8_lossy().into_owned();
            match name.to_ascii_lowercase().replace(['-', '_'], "").as_str() {
                "sslmode" => ssl_mode = Some(SslMode::parse(&value)?),
                "sslca" => ca_file = Some(PathBuf::from(value)),
                "socket" => options = options.socket(Some(value)),
                "user" => options = options.user(Some(value)),
                "password" => options = options.pass(Some(value)),
                // Its name may be the tail of a password with `&` in it.
                _ => {
                    let known = "`ssl-mode`, `ssl-ca`, `socket`, `user` and `password`";
                    return Err(config_error(format_args!("the URL's only parameters are {known}")));
                }
            }
        }
        let ssl_mode = match (ssl_mode, &ca_file) {
            (None, None) => SslMode::Preferred,
            (None, Some(_)) => SslMode::VerifyIdentity,
            (Some(mode), None) => mode,
            (Some(mode), Some(_)) => mode.max(SslMode::VerifyCa),
        };
        Ok(Self { options: options.into(), ssl_mode, ca_file, timeout: DEFAULT_TIMEOUT })
    }

    pub fn options(&self, encrypted: bool) -> OptsBuilder {
        let tls = SslOpts::default()
            .with_root_cert_path(self.ca_file.clone())
            .with_danger_accept_invalid_certs(self.ssl_mode < SslMode::VerifyCa)
            .with_danger_skip_domain_validation(self.ssl_mode < SslMode::VerifyIdentity);
        let timeout = Some(self.timeout);
        let options = OptsBuilder::from_opts(self.options.clone()).ssl_opts(encrypted.then_some(tls));
        let options = options.tcp_connect_timeout(timeout).read_timeout(timeout).write_timeout(timeout);
        // The protocol's limit. A row may be larger than the server's setting.
        options.max_allowed_packet(Some(1 << 30))
    }

    /// The URL without its user, password or options.
    pub fn address(&self) -> String {
        let (host, port) = (self.options.get_ip_or_hostname(), self.options.get_tcp_port());
        format!("mysql://{host}:{port}/{}", self.options.get_db_name().unwrap_or_default())
    }
}

impl SslMode {
    fn parse(text: &str) -> Result<Self, Error> {
        match text.to_ascii_lowercase().replace('-', "_").as_str() {
            "disabled" => Ok(Self::Disabled),
            "preferred" => Ok(Self::Preferred),
            "required" => Ok(Self::Required),
            "verify_ca" => Ok(Self::VerifyCa),
            "verify_identity" => Ok(Self::VerifyIdentity),
            _ => Err(config_error(
                "`ssl-mode` must be disabled, preferred, required, verify_ca or verify_identity",
            )),
        }
    }
}
