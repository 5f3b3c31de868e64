//! The MySQL connector against a real MariaDB, which `connectors/mysql/install` installs.
#![allow(clippy::unwrap_used)]

use std::collections::BTreeMap;
use std::process::Command;

use harness::eventually;
use import_suite::job::{Reading, refusal};
use import_suite::{Session, Subject};
use leister::ErrorKind;
use leister::spout::{MySql, TableSpout};
use leister::time::Timestamp;
use serde::Deserialize;
use test_mysql::MariaDb;

struct Server(MariaDb);

impl Subject for Server {
    type Database = MySql;

    const SERIAL: &str = "bigint AUTO_INCREMENT";
    const STAMP: &str = "timestamp NULL DEFAULT CURRENT_TIMESTAMP";
    const WORD: &str = "varchar(9) CHARACTER SET latin1";

    fn at(url: &str) -> MySql {
        MySql::new(url).unwrap()
    }

    fn url(&self) -> String {
        self.0.url()
    }

    fn sql(&self, sql: &str) -> String {
        self.0.sql(sql)
    }

    fn shell(&self) -> Command {
        let mut shell = self.0.client("mariadb");
        shell.args(["-NB", "--unbuffered", "shop"]);
        shell
    }

    fn numbers(count: u64) -> String {
        format!("(SELECT seq n FROM seq_1_to_{count}) numbers")
    }

    fn crash(&mut self) {
        self.0.server.kill();
    }

    fn resume(&mut self) {
        self.0.resume();
    }
}

import_suite::tests!(Server(MariaDb::start()));

#[derive(Debug, Deserialize, PartialEq)]
struct Typed {
    id: Vec<u8>,
    flag: bool,
    bit: bool,
    whole: u64,
    price: String,
    at: Timestamp,
    local: Timestamp,
    document: BTreeMap<String, u8>,
    word: String,
}

#[test]
fn values_are_read_alike_whatever_the_session_prefers() {
    let server = Server(MariaDb::start());
    server.sql(
        "CREATE TABLE `a``b` (id varbinary(4) PRIMARY KEY, Flag bool, bit bit(1), whole bigint unsigned,
             price decimal(30, 2), at timestamp(3) NULL, local datetime, document json, word text);
         SET time_zone = '+01:00';
         INSERT INTO `a``b` SELECT CHAR(seq, 255), 1, 1, 18446744073709551615, 0.1, '2026-03-01 15:00:00.25',
             '2026-03-01 14:00', '{\"a\": 1}', '🐈' FROM seq_0_to_1;
         SET GLOBAL time_zone = '+09:00', GLOBAL sql_mode = 'ANSI,NO_BACKSLASH_ESCAPES', GLOBAL sql_select_limit = 100",
    );
    let expected = |first| Typed {
        id: vec![first, 255],
        flag: true,
        bit: true,
        whole: u64::MAX,
        price: "0.10".into(),
        at: "2026-03-01T14:00:00.25Z".parse().unwrap(),
        local: "2026-03-01T14:00:00Z".parse().unwrap(),
        document: [("a".to_owned(), 1)].into(),
        word: "🐈".into(),
    };
    let typed = || TableSpout::<Typed>::new(server.database(), "shop.a`b");
    let mut reading = Reading::new(typed());
    assert_eq!(reading.take(1), [expected(0)]);
    assert_eq!(reading.resume(typed()).unwrap().rest().unwrap(), [expected(1)]);
}

/// Its time is that of its start, and InnoDB does not know of it yet.
#[test]
fn a_slow_statement_is_not_skipped() {
    let server = Server(MariaDb::start());
    server.sql("CREATE TABLE orders (id int PRIMARY KEY, made timestamp(6) DEFAULT CURRENT_TIMESTAMP(6))");
    let mut gate = Session::new(server.shell());
    gate.run("DO GET_LOCK('gate', 0)");
    std::thread::scope(|scope| {
        let mut slow = Session::new(server.shell());
        scope.spawn(move || slow.run("INSERT INTO orders (id) VALUES (GET_LOCK('gate', 120))"));
        eventually("it waits", || server.sql("SHOW PROCESSLIST").contains("User lock"));
        server.sql("INSERT INTO orders (id) VALUES (2)");
        let mut reading = Reading::new(TableSpout::<(u8,)>::new(server.database(), "orders").rising("made"));
        eventually("it says what it waits for", || {
            assert_eq!(reading.batch(10).unwrap(), []);
            reading.warnings.iter().any(|warning| warning.contains("statement"))
        });
        drop(gate);
        assert_eq!(reading.rest().unwrap().len(), 2);
    });
}

#[test]
fn passwords_privileges_and_tls_are_checked() {
    let server = Server(MariaDb::with_tls());
    server.sql(
        "CREATE TABLE orders (id int AUTO_INCREMENT PRIMARY KEY); INSERT INTO orders VALUES (1);
         CREATE TABLE moods (mood enum('b', 'a') PRIMARY KEY);
         CREATE USER app IDENTIFIED BY 'p@ss' REQUIRE SSL; GRANT SELECT ON shop.* TO app",
    );
    let folder = server.0.server.path("");
    let table = |name, password: &str, query: &str| {
        let url = server.url().replace("root@", &format!("app:{password}@"));
        let query = query.replace("=./", &format!("={}/", folder.display()));
        TableSpout::<(u8,)>::new(Server::at(&format!("{url}?{query}")), name)
    };
    let orders = |query| table("orders", "p%40ss", query);
    for query in ["", "ssl-mode=REQUIRED", "ssl-ca=./ca.pem"] {
        assert_eq!(Reading::new(orders(query)).rest().unwrap(), [(1,)], "{query}");
    }
    let assert_refused = |spout, words: &str| {
        let error = refusal(spout);
        let message = error.to_string();
        assert!(
            error.kind() == ErrorKind::Config && message.contains(words) && !message.contains("hunter2"),
            "{error:?}"
        );
    };
    assert_refused(table("orders", "hunter2", ""), "Access denied");
    assert_refused(orders("ssl-mode=disabled"), "Access denied");
    assert_refused(orders("ssl-ca=./other.pem"), "CA file");
    assert_refused(orders("ssl-mode=verify_identity"), "CA file");
    assert_refused(table("moods", "p%40ss", ""), "of the type enum");
    assert_refused(orders("").rising("id"), "GRANT PROCESS");
    server.sql("GRANT PROCESS ON *.* TO app");
    assert_eq!(Reading::new(orders("").rising("id")).rest().unwrap(), [(1,)]);
    server.sql("SET GLOBAL read_only = 1");
    assert_refused(orders("").rising("id"), "is a replica");

    for url in ["mysql://u:x@hunter2@127.0.0.1", "mysql://127.0.0.1/db?password=x&hunter2=y", "hunter2"] {
        assert!(!MySql::new(url).unwrap_err().to_string().contains("hunter2"));
    }
}
