//! Tables that listen on loopback.

use std::io::Write;
use std::net::{Shutdown, TcpStream, UdpSocket};

use harness::free_port;
use leister::prelude::*;
use leister::{Error, Running};
use leister_sql::{Job, Views};
use tempfile::TempDir;

struct Listening {
    running: Running,
    views: Views,
    port: u16,
    _spool: TempDir,
}

/// The view `result` is the query over the table `t`, and `bad` has the dead letters.
fn listen(columns: &str, options: &str, query: &str) -> Result<Listening, Error> {
    let (spool, port, topology) = (TempDir::new().unwrap(), free_port(), Topology::new("sockets"));
    let mut job = Job::new(&topology)?;
    job.execute(&format!(
        "CREATE TABLE t ({columns}) WITH ('port' = '{port}', 'spool' = '{}', {options});
        CREATE MATERIALIZED VIEW result AS {query};
        CREATE MATERIALIZED VIEW bad AS SELECT line, COUNT(*) AS times FROM dead_letters GROUP BY line;",
        spool.path().display()
    ))?;
    let views = job.build()?;
    Ok(Listening { running: topology.start(Config::new())?, views, port, _spool: spool })
}

impl Listening {
    /// Gives the answers.
    fn send(&self, text: &str) -> String {
        let mut stream = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        stream.write_all(text.as_bytes()).unwrap();
        stream.shutdown(Shutdown::Write).unwrap();
        std::io::read_to_string(stream).unwrap()
    }

    #[track_caller]
    fn shows(&self, query: &str, rows: &str) {
        harness::programs::eventually(rows, || {
            self.views.select(&self.running.client(), query).unwrap().value
        });
    }
}

#[test]
fn a_syslog_table_has_the_parts_of_each_message() {
    let table = listen(
        "severity INT, sent TIMESTAMP(3), app_name VARCHAR, message VARCHAR, sender VARCHAR,
         structured_data MAP<VARCHAR, MAP<VARCHAR, VARCHAR>>",
        "'connector' = 'syslog', 'protocol' = 'both', 'time-zone' = 'Europe/Berlin'",
        "SELECT severity, sent, app_name, message, structured_data['cart']['item'] AS item FROM t
         WHERE sender LIKE '127.0.0.1:%'",
    )
    .unwrap();
    table.send("rubbish\n<11>1 2026-03-01T14:00:00Z web1 shop - - [cart item=\"tea\"] sold out\n");
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    socket.send_to(b"<14>Mar  1 2026 16:00:00 web2 cron[7]: done", ("127.0.0.1", table.port)).unwrap();
    table.shows(
        "SELECT * FROM result ORDER BY severity",
        r#"[[3,"2026-03-01 14:00:00","shop","sold out","tea"],[6,"2026-03-01 15:00:00","cron","done",null]]"#,
    );
    table.shows("SELECT * FROM bad", "[[0,1]]");
}

#[test]
fn a_socket_table_reads_each_format_and_acknowledges() {
    let sums = "SELECT item, SUM(price) AS total FROM t GROUP BY item";
    let inputs = [
        ("json", "{\"item\":\"tea\",\"price\":3}\n{\n{\"item\":\"tea\",\"price\":4}"),
        ("csv", "tea,3\r\ncake,much\r\ntea,4\r\n"),
    ];
    for (format, input) in inputs {
        let options = format!("'connector' = 'socket', 'format' = '{format}', 'acknowledge' = 'true'");
        let table = listen("item VARCHAR, price INT", &options, sums).unwrap();
        assert_eq!(table.send(input), "OK\nOK\nOK\n");
        table.shows("SELECT * FROM result", r#"[["tea",7]]"#);
        table.shows("SELECT * FROM bad", "[[1,1]]");
    }
    let options = "'connector' = 'socket', 'format' = 'raw', 'max-message-bytes' = '4'";
    let table =
        listen("word VARCHAR", options, "SELECT word, COUNT(*) AS times FROM t GROUP BY word").unwrap();
    assert_eq!(table.send("tea\ncakes\ntea\n"), "");
    table.shows("SELECT * FROM result", r#"[["tea",2]]"#);
    table.shows("SELECT * FROM bad", "[[1,1]]");
}

#[test]
fn a_wrong_column_or_option_is_a_mistake() {
    let cases = [
        ("host VARCHAR", "'connector' = 'syslog'", "a syslog message has no 'host'"),
        ("message VARCHAR", "'connector' = 'syslog', 'time-zone' = 'Atlantis'", "not a known time zone"),
        ("message VARCHAR", "'connector' = 'syslog', 'protocol' = 'tls'", "'protocol' cannot be 'tls'"),
        ("message VARCHAR", "'connector' = 'socket'", "needs the option 'format'"),
    ];
    for (columns, options, cause) in cases {
        let error = listen(columns, options, "SELECT * FROM t").err().unwrap().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
