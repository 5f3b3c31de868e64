use std::fs;

use harness::programs::Run;

use crate::support::{Words, files_in};

#[test]
fn a_damaged_or_missing_object_is_an_error_and_never_a_smaller_count() {
    let mut words = Words::new();
    words.add(6, 40);
    words.add(6, 40);
    words.is_exact_on(&["a", "b"], "--checkpoints whole --batch-lines 6", |_| {});
    words.forget_input();

    let whole = words.folder.path("whole");
    let mut refusals = 0;
    for victim in files_in(&whole) {
        let bytes = fs::read(&victim).unwrap();
        let flipped = |at: usize| [&bytes[..at], &[bytes[at] ^ 4], &bytes[at + 1..]].concat();
        let name = victim.strip_prefix(&whole).unwrap().to_str().unwrap();
        for damaged in
            [None, Some(bytes[..bytes.len() / 2].to_vec()), Some(flipped(7)), Some(flipped(bytes.len() - 1))]
        {
            words.lose("kept");
            for file in files_in(&whole) {
                let content = if file == victim { damaged.clone() } else { fs::read(&file).ok() };
                let copy = format!("kept/{}", file.strip_prefix(&whole).unwrap().display());
                content.into_iter().for_each(|content| words.folder.append(&copy, content));
            }
            let outcome = words.count("--checkpoints kept --workers 1").feed(b"");
            if outcome.code == Some(0) {
                assert!(
                    outcome.stdout == words.table() && !name.starts_with("data"),
                    "{name} went unnoticed"
                );
            } else {
                assert!(outcome.stdout.is_empty() && outcome.stderr.contains(name), "{name}: {outcome:?}");
                refusals += 1;
            }
        }
    }
    assert!(refusals > 20, "only {refusals} runs were refused");
}

#[test]
fn a_cache_shows_that_its_checkpoints_are_wrong_or_have_lost_their_end() {
    let mut words = Words::new();
    words.add(20, 40);
    words.is_exact("--data-dir data --checkpoints kept --batch-lines 5");
    words.is_exact("--checkpoints other");
    words.count("--data-dir data --checkpoints empty").refused("has none");
    words.count("--data-dir data --checkpoints other").refused("has others");
    words.count("--data-dir data").refused("can only run with them");

    files_in(&words.folder.path("kept/log"))
        .iter()
        .rev()
        .take(2)
        .for_each(|file| fs::remove_file(file).unwrap());
    // The first refusal adds an entry, which must not pass for a lost one.
    for _ in 0..3 {
        words.count("--data-dir data --checkpoints kept").refused("have lost");
    }
    words.is_exact("--checkpoints kept");
}
