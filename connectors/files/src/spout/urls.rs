//! Lets a program's one spout take URLs of S3 or HDFS for its paths.

use std::path::{Path, PathBuf};

use leister_core::Error;
use leister_core::remote::config_error;
use leister_formats::Format;
use leister_lake::{ObjectSpout, Place};

use super::options::Options;

/// The spout that reads in its place, if the paths are URLs.
pub(super) fn spout<T>(options: &Options, format: &Format<T>) -> Result<Option<ObjectSpout<T>>, Error> {
    let Some(resolve) = options.resolve else { return Ok(None) };
    let places = |paths: &[PathBuf]| -> Result<Vec<Place>, Error> {
        paths.iter().map(PathBuf::as_path).filter_map(Path::to_str).filter_map(resolve).collect()
    };
    let mut inputs = places(&options.paths)?.into_iter();
    let Some(first) = inputs.next() else { return Ok(None) };
    if 1 + inputs.len() < options.paths.len() {
        return Err(config_error("one input is either local files or objects; name only one of the two"));
    }
    let spout = inputs.fold(ObjectSpout::new(first, format.clone()), ObjectSpout::and);
    let spout = places(&options.excluded)?.into_iter().fold(spout, ObjectSpout::exclude);
    let spout = spout.forget_after(options.forget_after);
    let spout = options.poll_interval.into_iter().fold(spout, ObjectSpout::poll_interval);
    Ok(Some(if options.follow { spout.follow() } else { spout }))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn the_poll_interval_is_passed_on_if_it_is_set() {
        for (poll_interval, expected) in [(Some(Duration::from_secs(60)), "60s"), (None, "1s")] {
            let mut options = Options { poll_interval, ..Options::new("in".into()) };
            options.resolve = Some(|path| Some(Ok(leister_lake::folder(path))));
            let shown = format!("{:?}", spout(&options, &Format::lines()));
            assert!(shown.contains(&format!("poll_interval: {expected}")), "{shown}");
        }
    }
}
