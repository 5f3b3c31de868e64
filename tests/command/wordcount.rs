//! Bounded runs.

use harness::programs::{Folder, Run};

#[test]
fn the_table_is_by_count_and_then_bytes_whatever_the_shape() {
    let folder = Folder::new();
    folder.append("in/a.txt", "b a\u{2003}b\n\n é Z b\n");
    folder.append("in/deep/b.txt", "a\t猫");
    for shape in
        ["--workers 1", "--workers 3 --batch-lines 1 --state transactional", "--state non-transactional"]
    {
        assert_eq!(folder.leister(&format!("wordcount in {shape}")).ok(), "b\t3\na\t2\nZ\t1\né\t1\n猫\t1\n");
        assert_eq!(folder.leister(&format!("wordcount in {shape} --top 3")).ok(), "b\t3\na\t2\nZ\t1\n");
    }
    assert_eq!(folder.leister("wordcount in --top 0").ok(), "");
}

#[test]
fn standard_input_is_the_default_and_the_summary_is_one_line() {
    let outcome = Folder::new().leister("wordcount").feed(b"tea for\ntea");
    assert_eq!((outcome.code, &*outcome.stdout), (Some(0), "tea\t2\nfor\t1\n"));
    assert_eq!(outcome.stderr.lines().count(), 1);
    assert!(outcome.stderr.contains("2 lines") && outcome.stderr.contains("2 distinct"), "{outcome:?}");
}

#[test]
fn runs_may_differ_in_their_sources() {
    let folder = Folder::new();
    folder.append("a.txt", "tea\n");
    assert_eq!(folder.leister("wordcount a.txt --data-dir data").ok(), "tea\t1\n");
    assert_eq!(folder.leister("wordcount --data-dir data").feed(b"tea\n").stdout, "tea\t2\n");
    folder.append("a.txt", "tea\n");
    assert_eq!(folder.leister("wordcount a.txt - --data-dir data").feed(b"tea\n").stdout, "tea\t4\n");
}

#[test]
fn a_job_that_is_copied_with_its_input_counts_nothing_again() {
    let original = Folder::new();
    let copy = Folder::new();
    original.append("books/a.txt", "tea\n");
    assert_eq!(original.leister("wordcount books --data-dir data").ok(), "tea\t1\n");
    std::process::Command::new("cp").arg("-R").arg(original.path(".")).arg(copy.path("")).status().unwrap();
    copy.append("books/a.txt", "cake\n");
    assert_eq!(copy.leister("wordcount ./books --data-dir data").ok(), "cake\t1\ntea\t1\n");
}

#[test]
fn a_data_folder_among_the_input_is_not_read() {
    let folder = Folder::new();
    folder.append("a.txt", "tea\n");
    for _ in 0..2 {
        assert_eq!(folder.leister("wordcount . --data-dir data").ok(), "tea\t1\n");
    }
}

#[test]
fn normalized_counts_are_never_mixed_with_plain_ones() {
    let folder = Folder::new();
    folder.append("a.txt", "Tea, TEA; don't!\n");
    assert_eq!(folder.leister("wordcount a.txt --data-dir one --normalize").ok(), "tea\t2\ndon't\t1\n");
    folder.leister("wordcount a.txt --data-dir one").refused("made with --normalize");
    folder
        .leister("wordcount a.txt --data-dir one --normalize --state transactional")
        .refused("--state opaque");
    assert_eq!(folder.leister("wordcount a.txt --data-dir one --normalize").ok(), "tea\t2\ndon't\t1\n");

    folder.leister("wordcount a.txt --data-dir two").ok();
    folder.leister("wordcount a.txt --data-dir two --normalize").refused("made without --normalize");
}

#[test]
fn a_named_encoding_applies_to_files_and_standard_input() {
    let folder = Folder::new();
    folder.append("a.txt", b"caf\xe9\n");
    assert_eq!(
        folder.leister("wordcount a.txt - --encoding windows-1252").feed(b"caf\xe9").stdout,
        "café\t2\n"
    );
}

#[test]
fn a_closed_pipe_is_no_error() {
    let folder = Folder::new();
    let mut run = folder.leister("wordcount").start();
    run.child.stdout.take();
    std::io::Write::write_all(&mut run.child.stdin.take().unwrap(), b"tea\n").unwrap();
    let outcome = run.finish();
    assert_eq!((outcome.code, outcome.stderr.lines().count()), (Some(0), 1), "{outcome:?}");
}

#[test]
fn completions_know_the_flags() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(Folder::new().leister(&format!("completions {shell}")).ok().contains("batch-lines"));
    }
}

/// `LEISTER_TEST_SCALE=20` makes it 100,000 files.
#[cfg(unix)]
#[test]
fn a_folder_may_hold_far_more_files_than_can_be_open() {
    let folder = Folder::new();
    let files = harness::scaled(5_000);
    (0..files).for_each(|number| folder.append(&format!("in/{number}"), format!("word {number}\n")));
    let script = r#"ulimit -n 256 && exec "$0" wordcount in --data-dir data --top 1"#;
    let mut limited = std::process::Command::new("sh");
    let output = limited
        .current_dir(folder.path(""))
        .args(["-c", script, env!("CARGO_BIN_EXE_leister")])
        .output()
        .unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), format!("word\t{files}\n"), "{output:?}");
}

#[cfg(unix)]
#[test]
fn a_bounded_run_gives_up_on_a_disk_that_stays_full_and_resumes_later() {
    let folder = Folder::new();
    folder.append("a.txt", "word\n");
    folder.leister("wordcount a.txt --data-dir data").ok();
    folder.append("a.txt", (0..400_000).map(|number| format!("word {number}\n")).collect::<String>());
    // 1 MiB, in blocks of 512 bytes. A start needs about 150 KiB, and the new words over 4 MiB.
    let blocks = 2048;
    let script = format!(
        r#"trap '' XFSZ; ulimit -f {blocks}; exec "$0" wordcount a.txt --data-dir data --max-outage 1"#
    );
    let mut limited = std::process::Command::new("sh");
    limited.current_dir(folder.path("")).args(["-c", &script, env!("CARGO_BIN_EXE_leister")]);
    let output = limited.output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(1), "{said}");
    assert!(said.contains("gave up after an outage of 1s") && said.contains("too large"), "{said}");
    assert_eq!(folder.leister("wordcount a.txt --data-dir data --top 1").ok(), "word\t400001\n");
}
