/// The error for a flag or URL that needs a cargo feature which this build lacks.
pub fn missing_feature(feature: &str) -> anyhow::Error {
    anyhow::anyhow!("this build lacks the `{feature}` feature; build it again with `--features {feature}`")
}
