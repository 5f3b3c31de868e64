//! The error for a flag or URL that this build cannot serve.

pub fn missing(feature: &str) -> anyhow::Error {
    anyhow::anyhow!("this build lacks the `{feature}` feature; build it again with `--features {feature}`")
}
