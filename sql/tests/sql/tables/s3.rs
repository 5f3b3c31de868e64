//! Tables in S3.

use harness::s3::use_endpoint;
use harness::seaweedfs::SeaweedFs;

use super::job::{ALL_TYPES, Job, all_types, files};
use super::writing::{copy, formats};

#[test]
#[ignore = "needs SeaweedFS: run .ci/test s3"]
fn every_format_is_written_read_and_inferred() {
    let (mut job, server) = (Job::new(), SeaweedFs::start());
    let address = server.address;
    job.prepare = Box::new(move |command| _ = use_endpoint(command, address));
    job.write_rows("in", &all_types());
    for format in formats() {
        let options = files(&format!("s3://bucket/{format}/"), format);
        job.run(&copy(ALL_TYPES, &options), &[]);
        job.read(ALL_TYPES, &options).is(&all_types());
        let ids = job.query(&format!("CREATE TABLE t WITH ({options})"), "id INT", "SELECT id FROM t");
        ids.is(&[1, 2].map(|id| serde_json::json!({"id": id})));
    }
}
