//! Ledgers and outboxes that an earlier version stored.

use leister::sink::CommitId;

use crate::support::*;

/// Its versions are ahead of any clock, so the next ones are known.
fn entry(epoch: u64, [txid, begun]: [u64; 2], version: u64) -> Value {
    json!({
        "format": 1, "log_id": "0000000000000007", "epoch": epoch, "txid": txid, "begun": begun,
        "version": 0x001f_0000_0000_0000 + version, "has_rows": true,
    })
}

/// Commit 5 has begun to show.
fn stopped(index: &str, outbox: &[&str]) -> Log {
    put(index, json!({}));
    put(&format!("{index}-ledger/_doc/{index}:test:out"), entry(1, [4, 5], 0));
    Log { epoch: 1, committed: CommitId::new(5, 1), outbox: lines(outbox).into(), ..Log::new() }
}

fn lines(lines: &[&str]) -> String {
    lines.join("\n") + "\n"
}

fn ids_in(index: &str) -> Vec<String> {
    server().documents(index).into_iter().map(|(id, _)| id).collect()
}

#[test]
fn appended_rows_and_dead_letters_are_published_once_and_keep_their_ids() {
    let mut log = stopped(
        "stored-rows",
        &[
            concat!(
                r#"{"after":4,"version":8725724278030336,"prefix":"458b1621d1555a9a1f000000000000","#,
                r#""refused":[{"row":"[1,2]","cause":"too wide"}]}"#,
            ),
            r#"{"create":{"_id":"458b1621d1555a9a1f000000000000-0"}}"#,
            r#"{"n":1}"#,
            r#"{"create":{"_id":"458b1621d1555a9a1f000000000000-1"}}"#,
            r#"{"n":2}"#,
        ],
    );
    put("stored-rows/_doc/458b1621d1555a9a1f000000000000-0", json!({ "n": 1 }));
    let sink = numbers(&server().url(), "stored-rows").ledger_index("stored-rows-ledger");
    let mut sink = sink.dead_letter_index("stored-letters");
    sink.recover(&mut log).unwrap();
    log.write(&mut sink, vec![3]).unwrap();

    let next = [
        r#"{"after":5,"version":8725724278030337,"prefix":"458b1621d1555a9a1f000000000001"}"#,
        r#"{"create":{"_id":"458b1621d1555a9a1f000000000001-0"}}"#,
        r#"{"n":3}"#,
    ];
    assert_eq!(String::from_utf8(log.outbox).unwrap(), lines(&next));
    assert_eq!(numbers_in(server(), "stored-rows"), [1, 2, 3]);
    assert_eq!(ids_in("stored-letters"), ["458b1621d1555a9a1f000000000000-0-001"]);
    assert_eq!(
        server().documents("stored-rows-ledger"),
        [("stored-rows:test:out".to_owned(), entry(2, [6, 6], 1))]
    );
}

#[test]
fn upserts_and_deletes_are_published_and_later_ones_win() {
    let mut log = stopped(
        "stored-counts",
        &[
            r#"{"after":4,"version":8725724278030336,"prefix":"458b1621d1555a9a1f000000000000"}"#,
            r#"{"delete":{"_id":"a","version":8725724278030336,"version_type":"external_gte"}}"#,
            r#"{"index":{"_id":"b","version":8725724278030336,"version_type":"external_gte"}}"#,
            r#"{"word":"b","n":1}"#,
        ],
    );
    put("stored-counts/_doc/a", json!({ "word": "a", "n": 1 }));
    let mut sink = counts(&server().url(), "stored-counts").ledger_index("stored-counts-ledger").changes();
    sink.recover(&mut log).unwrap();
    assert_eq!(counts_in("stored-counts"), "b=1");
    log.write(&mut sink, vec![Retract(("b", 1)), Insert(("a", 2))]).unwrap();
    assert_eq!(counts_in("stored-counts"), "a=2");
}
