//! The command with its input or its checkpoints in S3. The ignored tests need SeaweedFS, which `.ci/test s3` installs.

use harness::eventually;
use harness::programs::{Folder, Run};
use harness::s3::{MockS3, use_endpoint};
use harness::seaweedfs::SeaweedFs;

use crate::support::Words;

const PLACE: &str = "--checkpoints s3://bucket/a/job";

#[test]
fn a_store_that_ignores_conditions_is_refused() {
    let s3 = MockS3::start();
    s3.bucket.lock().unwrap().ignores_conditions = true;
    let mut words = Words::new();
    words.add(1, 1);
    use_endpoint(&mut words.count(PLACE), s3.address).refused("If-None-Match");
    assert!(s3.bucket.lock().unwrap().objects.keys().all(|key| key.starts_with("a/job/claims/")));
}

#[test]
fn a_process_fetches_only_the_key_groups_that_it_lacks() {
    let s3 = MockS3::start();
    let mut words = Words::new();
    words.add(25_000, u32::MAX);
    let fetched = |disks: &[&str]| {
        words.is_exact_on(disks, PLACE, |command| _ = use_endpoint(command, s3.address));
        s3.requests().bytes_got as f64
    };
    fetched(&["a"]);
    let all = fetched(&["b"]);
    let none = fetched(&["a"]);
    let share = |disks| (fetched(disks) - none) / (all - none);
    assert!(none < all / 4.0, "{none} of {all} bytes were read with a whole cache");
    let half = share(&["a", "c"]);
    assert!((0.4..0.75).contains(&half), "{half} of the state was read for one half");
    let third = share(&["a", "d", "c"]);
    assert!((0.25..0.6).contains(&third), "{third} of the state was read for one third");
}

#[test]
#[cfg(feature = "views")]
fn a_restore_of_many_states_reads_each_small_commit_once() {
    let (s3, folder) = (MockS3::start(), Folder::new());
    let run = |flags: &str| {
        use_endpoint(&mut folder.example("shop", &format!("--out out {PLACE} {flags}")), s3.address).ok();
        s3.requests().gets
    };
    run("--workers 1 --batch-lines 1");
    let objects = s3.bucket.lock().unwrap().objects.keys().filter(|key| key.contains("/log/")).count() as u64;
    // Each entry is also read for the steps that it records.
    let gets = run("--workers 1");
    assert!(gets <= 2 * objects + 10, "{gets} requests for {objects} entries");
}

#[test]
#[ignore = "needs SeaweedFS"]
fn seaweedfs_keeps_a_job_through_kills_rivals_collections_and_rescaling() {
    let s3 = SeaweedFs::start();
    let mut words = Words::new();
    let count = |words: &Words, flags: &str| {
        let mut command = words.count(&format!("{PLACE} {flags}"));
        use_endpoint(&mut command, s3.address);
        command
    };

    // Enough commits for a snapshot and several collections. The first run is killed, and the second fenced.
    words.add(3000, 5000);
    let killed = count(&words, "--batch-lines 1 --data-dir a").start();
    eventually("it commits", || s3.has("a/job/log/0000000000000030"));
    drop(killed);
    let fenced =
        count(&words, "--batch-lines 1 --data-dir a --serve --http 127.0.0.1:0 --thrift off").start();
    eventually("garbage goes", || !s3.has("a/job/log/0000000000000030"));
    assert!(count(&words, "--data-dir b").ok() == words.table());
    let outcome = fenced.finish();
    assert!(outcome.code == Some(1) && outcome.stderr.contains("taken over"), "{outcome:?}");
    assert!(s3.has("a/job/log/0000000000000001"));

    // Large enough for parts of objects to be read.
    words.add(20_000, u32::MAX);
    for disks in [&["a", "c"][..], &["d", "b", "a"]] {
        words.is_exact_on(disks, PLACE, |command| _ = use_endpoint(command, s3.address));
    }
    words.forget_input();
    assert!(count(&words, "").ok() == words.table());

    let listing = s3.request("GET", "?list-type=2&prefix=a%2Fjob%2Fdata%2F").unwrap();
    for key in listing.split("<Key>").skip(1).map(|rest| rest.split_once('<').unwrap().0) {
        s3.request("DELETE", &format!("/{key}")).unwrap();
    }
    count(&words, "").refused("is missing");
}

#[test]
fn keys_come_from_the_variables_or_a_profile_and_never_show() {
    let s3 = harness::s3::Replies::start(|request| {
        let echo = request.replace(['<', '&'], " ");
        (
            403,
            format!(
                "<Error><Code>InvalidAccessKeyId</Code><Message>{echo}</Message><Token>{echo}</Token></Error>"
            ),
        )
    });
    let folder = Folder::new();
    folder.append("config", "[profile work]\r\nregion = eu-west-9\r\n[profile sso]\r\nsso_session = x\r\n");
    folder
        .append("credentials", "[default]\naws_access_key_id=FIRST-ID\naws_secret_access_key=FIRST-SECRET\n");
    folder
        .append("credentials", "[work]\naws_access_key_id = WORK-ID\naws_secret_access_key = WORK-SECRET\n");
    folder.append("credentials", "aws_session_token = WORK-TOKEN\n");
    let run = |args: &str, variables: &[(&str, &str)], cause: &str| {
        let mut command = folder.leister(args);
        use_endpoint(&mut command, s3.address).env_remove("AWS_REGION");
        command.env_remove("AWS_ACCESS_KEY_ID").env_remove("AWS_SECRET_ACCESS_KEY");
        command.envs([("AWS_CONFIG_FILE", "config"), ("AWS_SHARED_CREDENTIALS_FILE", "credentials")]);
        // A mistake must not send the client to the real metadata service.
        command.env("AWS_METADATA_ENDPOINT", format!("http://{}", s3.address));
        let message = command.envs(variables.iter().copied()).refused(cause);
        assert!(["-ID", "-SECRET", "-TOKEN"].iter().all(|secret| !message.contains(secret)), "{message}");
        s3.requests().concat()
    };

    let input = "wordcount s3://bucket/in/";
    assert!(run(input, &[], "InvalidAccessKeyId").contains("Credential=FIRST-ID/"));
    for args in [input, "wordcount config --checkpoints s3://bucket/job"] {
        let sent = run(args, &[("AWS_PROFILE", "work")], "InvalidAccessKeyId");
        assert!(
            ["Credential=WORK-ID/", "/eu-west-9/", "WORK-TOKEN"].iter().all(|it| sent.contains(it)),
            "{sent}"
        );
    }
    let own =
        [("AWS_PROFILE", "work"), ("AWS_ACCESS_KEY_ID", "OWN-ID"), ("AWS_SECRET_ACCESS_KEY", "OWN-SECRET")];
    let sent = run(input, &own, "InvalidAccessKeyId");
    assert!(sent.contains("Credential=OWN-ID/") && !sent.contains("WORK-TOKEN"), "{sent}");

    let none = [("AWS_SHARED_CREDENTIALS_FILE", "missing"), ("AWS_EC2_METADATA_DISABLED", "true")];
    assert_eq!(run(input, &none, "there are no keys"), "");
    assert_eq!(run(input, &[("AWS_PROFILE", "sso")], "export-credentials"), "");
    assert_eq!(run(input, &[("AWS_ALLOW_HTTP", "false")], "AWS_ALLOW_HTTP"), "");
    assert_eq!(run("wordcount s3://URL-ID:URL-SECRET@bucket/in", &[], "keys go in"), "");
}

#[test]
#[ignore = "needs SeaweedFS"]
fn objects_are_counted_once_through_kills_and_an_outage() {
    let (mut s3, folder) = (SeaweedFs::start(), Folder::new());
    let address = s3.address;
    // The checkpoints lie among the input, and must not be read.
    let count = |flags: &str| {
        let mut command =
            folder.leister(&format!("wordcount s3://bucket/in --checkpoints s3://bucket/in/kept {flags}"));
        use_endpoint(&mut command, address);
        command
    };
    let add = |s3: &SeaweedFs, number: u32| {
        let text: String = (0..3000).map(|line| format!("all w{} o{number}\n", line % 700)).collect();
        folder.append("all.txt", &text);
        s3.put(&format!("in/{number}"), text);
    };
    let commits = |s3: &SeaweedFs| s3.request("GET", "?list-type=2&prefix=in%2Fkept%2Flog%2F").unwrap();
    for number in [50, 7, 91] {
        add(&s3, number);
        let before = commits(&s3).rsplit("<Key>").next().map(str::to_owned);
        let _killed = count("--batch-lines 20 --data-dir a").start();
        eventually("it writes", || commits(&s3).rsplit("<Key>").next().map(str::to_owned) != before);
    }

    let mut serving = count("--data-dir a --serve --http 127.0.0.1:0 --thrift off").start();
    let url = serving.url();
    let counted = |lines: u32| {
        let query = || folder.leister(&format!("query --url {url} words all")).feed(b"").stdout;
        eventually("all is counted", || query().contains(&lines.to_string()));
    };
    counted(9000);
    s3.restart();
    add(&s3, 0);
    counted(12_000);
    drop(serving);

    let expected = folder.leister("wordcount all.txt").ok();
    assert!(count("--data-dir b").ok() == expected);
}
