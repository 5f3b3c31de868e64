//! The examples' output.

use std::fmt::Write;

use harness::programs::{Folder, Run, eventually};

const HIT: &str = "192.0.2.1 - - [01/Mar/2026:09:00:02 +0000] \"GET /a HTTP/1.1\" 200 7";

#[test]
fn locations_gives_each_users_latest() {
    assert_eq!(Folder::new().example("locations", "").ok(), "[[1,\"Hanoi\"],[2,\"Lima\"],[4,null]]\n");
}

#[test]
fn reach_counts_each_follower_once() {
    let expected = "example.org/tea\t[[6]]\nexample.org/cola\t[[2]]\nexample.org/unposted\t[[0]]\n";
    assert_eq!(Folder::new().example("reach", "").ok(), expected);
}

#[test]
fn newsfeed_delivers_a_post_to_those_who_follow_at_that_line() {
    let folder = Folder::new();
    let follow = |kind, user| format!("{{\"type\":\"{kind}\",\"user\":\"{user}\",\"target\":\"star\"}}\n");
    let posts = |ids: std::ops::Range<u32>| -> String {
        ids.map(|id| format!("{{\"type\":\"post\",\"id\":{id},\"user\":\"star\"}}\n")).collect()
    };
    let lines = [
        posts(1..2),
        follow("follow", "a"),
        follow("follow", "b"),
        posts(2..4),
        follow("unfollow", "b"),
        posts(4..14),
    ];
    folder.append("feed.jsonl", lines.concat());
    for args in ["feed.jsonl", "feed.jsonl --workers 3 --batch-lines 2"] {
        assert_eq!(folder.example("newsfeed", args).ok(), "a\t13,12,11,10,9,8,7,6,5,4\nb\t3,2\n");
    }

    let mut server = folder.example("newsfeed", "feed.jsonl --serve --http 127.0.0.1:0").start();
    let page = format!("query timeline b --url {}", server.url());
    eventually("[[3],[2]]\n", || folder.leister(&page).ok());
}

#[test]
fn access_log_sums_its_sample() {
    for args in ["", "--workers 3 --batch-lines 1"] {
        let expected = "/\t3\t15360\n/style.css\t2\t830\n/search?q=tea\t1\t2048\n";
        assert_eq!(Folder::new().example("access_log", args).ok(), expected);
    }
}

#[test]
fn access_log_reports_bad_lines_once_and_resumes() {
    let folder = Folder::new();
    folder
        .append("a.log", format!("\u{feff}{HIT}\r\n\r\n{HIT} \"-\" \"cut off\n{HIT}99999999999999999999\n"));
    let outcome = folder.example("access_log", "a.log --data-dir data").feed(b"");
    assert_eq!((outcome.code, &*outcome.stdout), (Some(1), "/a\t1\t7\n"));
    assert_eq!(outcome.stderr.lines().map(|line| &line[..8]).collect::<Vec<_>>(), ["a.log:3:", "a.log:4:"]);

    folder.append("b.log", HIT);
    assert_eq!(folder.example("access_log", "a.log b.log --data-dir data").ok(), "/a\t2\t14\n");
    folder.example("access_log", "absent.log").refused("absent.log");
}

#[test]
fn access_log_serves() {
    let folder = Folder::new();
    let mut server = folder.example("access_log", "--serve --http 127.0.0.1:0").start();
    let query = format!("query target /style.css --url {}", server.url());
    eventually("[[2,830]]\n", || folder.leister(&query).ok());
}

#[test]
fn ride_matching_matches_its_sample() {
    let expected = [
        r#"{"clientId":1,"driverId":11,"priceFactor":1.0}"#,
        r#"{"clientId":2,"driverId":10,"priceFactor":1.0}"#,
        r#"{"clientId":3,"driverId":null,"priceFactor":1.0}"#,
    ];
    assert_eq!(Folder::new().example("ride_matching", "").ok().lines().collect::<Vec<_>>(), expected);
}

#[test]
fn ride_matching_prices_by_supply_and_breaks_ties_by_id() {
    let folder = Folder::new();
    let mut events = String::from("{\"type\":\"PICNIC\",\"blockId\":1}\n");
    let place = r#""blockId":1,"latitude":0,"longitude":0"#;
    for supply in [4, 2, 2, 2, 6] {
        for id in 1..=6 {
            let status = if id <= supply { "AVAILABLE" } else { "UNAVAILABLE" };
            let driver = format!(r#""driverId":{id},"status":"{status}","gender":"F","rating":5,"salary":0"#);
            writeln!(events, r#"{{"type":"ENTERING_BLOCK",{place},{driver}}}"#).unwrap();
        }
        writeln!(events, r#"{{"type":"RIDE_REQUEST",{place},"clientId":9,"gender_preference":"N"}}"#)
            .unwrap();
    }
    folder.append("rides", events);
    let outcome = folder.example("ride_matching", "rides --workers 3 --batch-lines 4").feed(b"");
    let row = |price| format!("{{\"clientId\":9,\"driverId\":1,\"priceFactor\":{price}.0}}\n");
    assert_eq!((outcome.code, outcome.stdout), (Some(1), [1, 1, 1, 1, 3].map(row).concat()));
    assert!(
        outcome.stderr.starts_with("rides:1: ") && outcome.stderr.contains("PICNIC"),
        "{}",
        outcome.stderr
    );
}

#[test]
fn daily_sessions_starts_a_new_one_after_thirty_quiet_minutes() {
    let folder = Folder::new();
    let hit = |time: &str| HIT.replace("01/Mar/2026:09:00:02", time) + "\n";
    let times =
        ["01/Mar/2026:23:00:00", "01/Mar/2026:23:29:59", "01/Mar/2026:23:59:59", "02/Mar/2026:00:30:00"];
    folder.append("a.log", times.map(hit).concat());
    for args in ["a.log", "a.log --workers 3 --batch-lines 1"] {
        assert_eq!(folder.example("daily_sessions", args).ok(), "2026-03-01\t2\n2026-03-02\t1\n");
    }
}

#[test]
fn top_sellers_ranks_each_category_in_every_window() {
    let table = Folder::new().example("top_sellers", "--workers 3 --batch-lines 1").ok();
    let at = |end: &str| table.lines().filter_map(|row| row.strip_prefix(end)).collect::<Vec<_>>();
    assert_eq!(at("2026-03-01T10:00:00Z\t"), ["books\tatlas\t2", "books\tcookbook\t1", "tools\thammer\t4"]);
    assert_eq!(at("2026-03-01T11:00:00Z\t"), ["books\tcookbook\t4", "books\tatlas\t2", "tools\thammer\t4"]);
    assert_eq!(at("2026-03-02T10:00:00Z\t"), ["books\tcookbook\t3"]);
}

#[cfg(feature = "views")]
#[test]
fn movie_ratings_counts_each_users_latest_rating() {
    let folder = Folder::new();
    folder.append("titles", "1|Kept|\n2|Fallen|\n");
    for user in 1..=10 {
        folder.append("ratings", format!("{user}\t1\t5\t10\n{user}\t2\t5\t10\n{user}\t2\t4\t11\n"));
    }
    assert_eq!(folder.example("movie_ratings", "ratings titles --batch-lines 7").ok(), "Kept\t50\t10\n");
}
