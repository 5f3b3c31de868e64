//! Which of HDFS's errors waiting can cure.

use hdfs_native::HdfsError;
use leister_core::{Error, ErrorKind};

/// The ends of the names of Java's exceptions.
const REFUSED_LOGIN: [&str; 5] =
    ["SaslException", "GSSException", "AccessControlException", "AuthorizationException", "InvalidToken"];
const REFUSED_PATH: [&str; 6] = [
    "InvalidPathException",
    "IllegalArgumentException",
    "MaxDirectoryItemsExceededException",
    "ParentNotDirectoryException",
    "PathComponentTooLongException",
    "UnresolvedPathException",
];

/// A login that `has_worked` and now fails is an outage: the KDC is away, or a ticket waits to be renewed.
pub(crate) fn translate(cause: &HdfsError, has_worked: bool) -> Error {
    let is_any = |class: &str, ends: &[&str]| ends.iter().any(|end| class.ends_with(end));
    let login = |text: &str| {
        let kind = if has_worked { ErrorKind::Unavailable } else { ErrorKind::Config };
        (
            kind,
            format!(
                "cannot log in: {}; check the Kerberos ticket or keytab, the KDC, and `HADOOP_CONF_DIR`",
                line(text)
            ),
        )
    };
    let (kind, message) = match cause {
        HdfsError::GSSAPIError(.., text) | HdfsError::SASLError(text) => login(text),
        HdfsError::NoSASLMechanism => login("the name node takes none of the client's ways to"),
        HdfsError::RPCError(class, text) | HdfsError::FatalRPCError(class, text) => {
            if is_any(class, &REFUSED_LOGIN) {
                login(text)
            } else {
                let kind =
                    if is_any(class, &REFUSED_PATH) { ErrorKind::Config } else { ErrorKind::Unavailable };
                (kind, format!("{}: {}", class.rsplit('.').next().unwrap_or(class), line(text)))
            }
        }
        _ => {
            let kind = match cause {
                HdfsError::ChecksumError => ErrorKind::Corrupt,
                HdfsError::AlreadyExists(_)
                | HdfsError::InvalidArgument(_)
                | HdfsError::InvalidPath(_)
                | HdfsError::IsADirectoryError(_)
                | HdfsError::PermissionDenied(_)
                | HdfsError::UnsupportedErasureCodingPolicy(_)
                | HdfsError::UnsupportedFeature(_) => ErrorKind::Config,
                HdfsError::OperationFailed(text) if text.contains("GSSAPI") || text.contains("gssapi") => {
                    ErrorKind::Config
                }
                _ => ErrorKind::Unavailable,
            };
            (kind, line(&cause.to_string()).to_owned())
        }
    };
    Error::new(kind, message)
}

/// Leaves out a stack trace, and the text of a token.
fn line(text: &str) -> &str {
    let line = text.lines().next().unwrap_or_default();
    line.find("token (").map_or(line, |start| &line[..start + "token".len()])
}
