//! What Kerberos and OAuth need beyond librdkafka's defaults.

use std::process::{Command, Stdio};
use std::sync::atomic::Ordering;

use leister_core::remote::config_error;
use leister_core::{Error, ErrorKind};
use rdkafka::ClientConfig;

use super::settings::Settings;

const KINIT: &str = "sasl.kerberos.kinit.cmd";
const METHOD: &str = "sasl.oauthbearer.method";
const ENDPOINT: &str = "sasl.oauthbearer.token.endpoint.url";

/// The HTTP statuses that librdkafka retries.
const TEMPORARY: [i32; 7] = [408, 425, 429, 500, 502, 503, 504];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Login {
    Kerberos,
    /// With tokens from an endpoint.
    OAuth,
    Other,
}

impl Login {
    pub fn of(settings: &Settings) -> Self {
        let has_endpoint = settings.get(ENDPOINT).is_some();
        match mechanism(settings) {
            Some("GSSAPI") => Self::Kerberos,
            Some("OAUTHBEARER") if has_endpoint || settings.get(METHOD).is_some_and(is_oidc) => Self::OAuth,
            _ => Self::Other,
        }
    }

    /// Checks the settings, and gives a property that the user need not set.
    pub fn prepare(self, settings: &Settings) -> Result<Option<(&'static str, String)>, Error> {
        self.check_built_in(is_built_in)?;
        match self {
            // Windows logs in as the current user.
            Self::Kerberos if cfg!(unix) && settings.get(KINIT).is_none() => {
                Ok(Some((KINIT, prepare_kerberos(settings)?)))
            }
            Self::OAuth if settings.get(ENDPOINT).is_some_and(has_credentials) => {
                Err(config_error(format_args!(
                    "`{ENDPOINT}` takes no login; set `sasl.oauthbearer.client.id` and `sasl.oauthbearer.client.secret`"
                )))
            }
            Self::OAuth => Ok(Some((METHOD, "oidc".to_owned()))),
            // The client would wait for a token for ever.
            Self::Other
                if mechanism(settings) == Some("OAUTHBEARER")
                    && settings.get("enable.sasl.oauthbearer.unsecure.jwt").is_none() =>
            {
                Self::OAuth.check_built_in(is_built_in)?;
                Err(config_error(format_args!("Kafka's OAUTHBEARER needs the property `{ENDPOINT}`")))
            }
            _ => Ok(None),
        }
    }

    fn check_built_in(self, has: impl Fn(&str) -> bool) -> Result<(), Error> {
        let what = match self {
            Self::Kerberos if !has("sasl_gssapi") => "Kerberos (GSSAPI, the default `sasl.mechanism`)",
            Self::OAuth if !has("oidc") => "OAuth",
            _ => return Ok(()),
        };
        Err(config_error(format_args!(
            "this build lacks {what} for Kafka; build it again with `--features kafka-sasl`, where the headers of \
             libsasl2 and libcurl are installed"
        )))
    }
}

/// The SASL mechanism, if SASL is on.
fn mechanism(settings: &Settings) -> Option<&str> {
    let uses_sasl = settings.get("security.protocol")?.to_ascii_lowercase().starts_with("sasl");
    uses_sasl.then(|| settings.get("sasl.mechanism").or(settings.get("sasl.mechanisms")).unwrap_or("GSSAPI"))
}

fn is_oidc(method: &str) -> bool {
    method.eq_ignore_ascii_case("oidc")
}

fn has_credentials(url: &str) -> bool {
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    rest.split('/').next().is_some_and(|authority| authority.contains('@'))
}

/// Asks librdkafka, since its build leaves OAuth out in silence if it finds no libcurl.
fn is_built_in(feature: &str) -> bool {
    ClientConfig::new().set("builtin.features", feature).create_native_config().is_ok()
}

/// Gives the shell command with which each client keeps the ticket fresh. librdkafka's own pastes the properties in
/// unquoted, prints to stderr, and needs a keytab.
fn prepare_kerberos(settings: &Settings) -> Result<String, Error> {
    let Some(keytab) = settings.get("sasl.kerberos.keytab") else {
        // A ticket that cannot be renewed is for the user to replace.
        return Ok("kinit -R </dev/null >/dev/null 2>&1 || true".to_owned());
    };
    let principal = settings.get("sasl.kerberos.principal").ok_or_else(|| {
        config_error("the Kafka property `sasl.kerberos.keytab` needs `sasl.kerberos.principal` too")
    })?;
    let arguments = ["-k", "-t", keytab, "--", principal];
    // The client would ignore a failure, and log in with whichever ticket the cache holds.
    if !settings.has_worked.load(Ordering::Relaxed) {
        kinit(&arguments)
            .map_err(|error| error.at(format_args!("cannot log in to Kafka as {principal} with {keytab}")))?;
    }
    Ok(format!("kinit {} </dev/null >/dev/null 2>&1", arguments.map(quote).join(" ")))
}

fn kinit(arguments: &[&str]) -> Result<(), Error> {
    let output = Command::new("kinit").args(arguments).env("LC_ALL", "C").stdin(Stdio::null()).output();
    let output = output.map_err(|cause| {
        config_error(format_args!("`kinit` does not start: {cause}; install it (on Debian: krb5-user)"))
    })?;
    if output.status.success() {
        return Ok(());
    }
    let cause = String::from_utf8_lossy(&output.stderr);
    Err(Error::new(
        if is_kdc_down(&cause) { ErrorKind::Unavailable } else { ErrorKind::Config },
        cause.trim(),
    ))
}

/// One word for the shell, in which librdkafka finds no `%{property}` either.
fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''").replace('%', "%''"))
}

/// In the words of MIT's Kerberos, and of Heimdal.
pub(super) fn is_kdc_down(cause: &str) -> bool {
    cause.contains("Cannot contact any KDC") || cause.contains("unable to reach any KDC")
}

/// Whether librdkafka's log line on a token that it could not fetch tells of an outage. It ends with the HTTP status
/// in brackets, or with -1 after curl's own message.
pub(super) fn is_endpoint_down(line: &str) -> bool {
    let status = line.strip_suffix(')').and_then(|line| line.rsplit_once('(')?.1.parse().ok());
    let is_misset = || ["certificate", "URL", "Protocol"].iter().any(|word| line.contains(word));
    status.is_some_and(|status| TEMPORARY.contains(&status) || status == -1 && !is_misset())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_build_without_a_mechanism_names_the_feature() {
        for login in [Login::Kerberos, Login::OAuth] {
            let outcome = login.check_built_in(|_| false);
            assert!(outcome.is_err_and(|error| error.to_string().contains("--features kafka-sasl")));
        }
        assert!(Login::Other.check_built_in(|_| false).is_ok());
        assert!(!is_built_in("no-such-feature"));
    }

    #[test]
    #[cfg(feature = "sasl")]
    fn the_feature_builds_both_mechanisms_in() {
        assert!(is_built_in("sasl_gssapi") && is_built_in("oidc"));
    }
}
