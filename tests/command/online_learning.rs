//! The example that trains a classifier.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use fastrand::Rng;
use harness::eventually;
use harness::http::Client;
use harness::programs::{Folder, Run, Started};

const LABELS: [&str; 4] = ["a", "b", "c", "d"];

fn serve(folder: &Folder, args: &str) -> (Started, Client) {
    let mut server = folder.example("online_learning", &format!("{args} --serve --http 127.0.0.1:0")).start();
    let client = Client::new(server.url().strip_prefix("http://").unwrap().parse().unwrap());
    (server, client)
}

fn predict(client: &mut Client, text: &str) -> Vec<(String, f64)> {
    serde_json::from_str(client.post("/drpc/predict", text).ok()).unwrap()
}

fn txid(client: &mut Client) -> u64 {
    client.post("/drpc/predict", "").header("Leister-Txid").unwrap().parse().unwrap()
}

/// One word is in every text. Of the others, a third lean to the label, and the rest are noise from a large vocabulary.
fn example(rng: &mut Rng) -> (&'static str, String) {
    let label = rng.usize(..LABELS.len());
    let mut text = String::from("the");
    for _ in 0..15 {
        let topic = if rng.u8(..5) == 0 { rng.usize(..LABELS.len()) } else { label };
        match rng.u8(..3) {
            0 => write!(text, " t{topic}x{}", rng.u32(..100)).unwrap(),
            _ => write!(text, " n{}", rng.u32(..20_000)).unwrap(),
        }
    }
    (LABELS[label], text)
}

#[test]
fn the_model_after_kills_is_that_of_an_unbroken_run_and_predicts_held_out_texts() {
    let (folder, mut rng) = (Folder::new(), Rng::with_seed(7));
    let mut counts = BTreeMap::<(String, &str), u64>::new();
    for workers in [1, 3, 2, 4, 1] {
        let mut lines = String::new();
        for (label, text) in std::iter::repeat_with(|| example(&mut rng)).take(800) {
            writeln!(lines, "{label}\t{text}").unwrap();
            for word in text.split(' ').chain([""]).collect::<BTreeSet<_>>() {
                *counts.entry((word.to_owned(), label)).or_default() += 1;
            }
        }
        folder.append("train", "");
        let (server, mut client) =
            serve(&folder, &format!("train --data-dir broken --batch-lines 20 --workers {workers}"));
        // The new lines make at least 40 batches, so the kill comes while it trains.
        let before = txid(&mut client);
        folder.append("train", lines);
        eventually("it has learnt more", || txid(&mut client) >= before + 10);
        drop(server);
    }

    let expected: String =
        counts.iter().map(|((word, label), count)| format!("{word}\t{label}\t{count}\n")).collect();
    for args in ["train --data-dir broken --workers 2", "train --data-dir whole --workers 1"] {
        assert!(folder.example("online_learning", args).ok() == expected, "another model from {args}");
    }

    let (_broken, mut broken) = serve(&folder, "train --data-dir broken --workers 3");
    let (_whole, mut whole) = serve(&folder, "train --data-dir whole --workers 1");
    let mut right = 0;
    for (label, text) in std::iter::repeat_with(|| example(&mut rng)).take(200) {
        let prediction = predict(&mut broken, &text);
        assert_eq!(prediction, predict(&mut whole, &text));
        right += usize::from(prediction[0].0 == label);
    }
    assert!(right >= 180, "only {right} of 200 are right");
}

#[test]
fn the_sample_teaches_it_to_route_new_tickets() {
    let folder = Folder::new();
    folder.example("online_learning", "--data-dir data").ok();
    let (_server, mut client) = serve(&folder, "--data-dir data");
    for (label, text) in [
        ("billing", "There is a fee on the invoice that I do not understand"),
        ("billing", "Refund the second payment, please"),
        ("delivery", "Where is my parcel?"),
        ("delivery", "The COURIER went to the wrong address"),
        ("login", "My new password is not accepted"),
        ("login", "Locked out, and the code has expired"),
    ] {
        assert_eq!(predict(&mut client, text)[0].0, label, "{text}");
    }
}

#[test]
fn it_answers_by_bayes_rule_as_it_learns() {
    let folder = Folder::new();
    folder.append("train", "");
    let (_server, mut client) = serve(&folder, "train");
    assert!(predict(&mut client, "tea").is_empty());

    folder.append("train", "drink\tTea, tea and milk\ndrink\ttea\nfood\tbread\n");
    let is_near = |client: &mut Client, text, label: &str, chance: f64| {
        predict(client, text).first().is_some_and(|best| best.0 == label && (best.1 - chance).abs() < 1e-9)
    };
    eventually("an unknown word gives the labels' shares", || {
        is_near(&mut client, "rain", "drink", 2.0 / 3.0)
    });
    // Of 4 different words: 2 × (2 + 1) / (4 + 4) against 1 × (0 + 1) / (1 + 4).
    assert!(is_near(&mut client, "tea rain", "drink", 0.75 / 0.95));
}

#[test]
fn bad_lines_are_reported_and_endless_labels_are_refused() {
    let folder = Folder::new();
    folder.append("train", "no tab\nfood\tbread\n");
    let outcome = folder.example("online_learning", "train").feed(b"");
    assert_eq!((outcome.code, &*outcome.stdout), (Some(1), "\tfood\t1\nbread\tfood\t1\n"));
    assert!(outcome.stderr.starts_with("train:1: it needs a label"), "{}", outcome.stderr);

    (0..1001).for_each(|number| folder.append("swapped", format!("text {number}\tfood\n")));
    folder.example("online_learning", "swapped").refused("over 1000 labels");
}
