//! PostgreSQL's protocol, with psql and `tokio-postgres`.

use std::io::{Read, Write};
use std::time::{Duration, UNIX_EPOCH};

use harness::programs::{Folder, Run, eventually};
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Error, NoTls};

use super::{Shop, leister_sql, limits};

async fn connect(shop: &Shop) -> Result<Client, Error> {
    let (client, connection) =
        tokio_postgres::connect(&format!("postgres://leister@{}/leister", shop.pg), NoTls).await?;
    tokio::spawn(connection);
    Ok(client)
}

#[test]
fn psql_lists_and_reads_the_views() {
    let shop = Shop::with(30, "");
    let tables = "public|by_shop|table|leister\npublic|every|table|leister\npublic|totals|table|leister\n";
    assert_eq!(shop.psql(&["\\dt"]).ok(), tables);
    assert!(shop.psql(&["\\d"]).ok().contains("public|dear|view|leister\n"));
    assert_eq!(shop.psql(&["\\d by_shop"]).ok(), "shop|integer|||\nItem|text|||\nn|bigint|||\n");
    assert_eq!(shop.psql(&["\\d dear"]).ok(), "name|text|||\nTotal|bigint|||\n");
    let columns = "SELECT column_name, data_type FROM information_schema.columns WHERE table_name = 'totals' \
                   ORDER BY ordinal_position";
    assert_eq!(shop.psql(&[columns]).ok(), "Item|text\nn|bigint\nTotal|bigint\n");
    let values = "SELECT n > 1, 1.50, ARRAY['a b', NULL, 'c'], DATE '2026-03-01', current_schema() FROM totals LIMIT 1";
    assert_eq!(shop.psql(&[values]).ok(), "t|1.50|{\"a b\",NULL,c}|2026-03-01|public\n");

    let session = [
        "BEGIN; SET application_name = 'Shop'; SHOW application_name",
        "SELECT m FROM totals",
        "SELECT 1",
        "COMMIT",
        "SELECT 2",
    ];
    let outcome = shop.psql(&session).feed(b"");
    assert_eq!(outcome.stdout, "BEGIN\nSET\nShop\nROLLBACK\n2\n", "{outcome:?}");
    assert!(outcome.stderr.contains("LINE 1: SELECT m FROM totals\n               ^"), "{outcome:?}");
    assert!(outcome.stderr.contains("the transaction has failed"), "{outcome:?}");
    let settings = [
        "SET a.b TO 1; BEGIN; SET LOCAL a.b = 2; SET SESSION search_path = x, y",
        "SHOW a.b; COMMIT; SHOW a.b; SHOW search_path; RESET ALL; SHOW search_path",
    ];
    assert_eq!(shop.psql(&settings).arg("-q").ok(), "2\n1\nx, y\npublic\n");
    shop.psql(&["BEGIN ISOLATION LEVEL SERIALIZABLE"]).refused("READ COMMITTED");
    shop.psql(&["DELETE FROM totals"]).refused("can only be read");
}

#[tokio::test]
async fn a_parameter_finds_its_key_without_a_scan() {
    let shop = limits::too_large_to_scan();
    let mut client = connect(&shop).await.unwrap();
    let by_key = client.prepare("SELECT cents, note FROM every WHERE id = $1").await.unwrap();
    assert_eq!(by_key.params(), [Type::INT8]);
    for id in [7_i64, 3999] {
        assert_eq!(client.query_one(&by_key, &[&id]).await.unwrap().get::<_, i64>("cents"), id);
    }
    assert!(client.query(&by_key, &[&None::<i64>]).await.unwrap().is_empty());
    let by_keys = client.prepare("SELECT note FROM every WHERE id = ANY($1)").await.unwrap();
    assert_eq!(client.query(&by_keys, &[&vec![1_i64, 2, 3, 4, 5]]).await.unwrap().len(), 5);
    let scan = client.query("SELECT note FROM every WHERE cents = $1", &[&7_i64]).await.unwrap_err();
    assert_eq!(scan.code(), Some(&SqlState::PROGRAM_LIMIT_EXCEEDED));

    let transaction = client.transaction().await.unwrap();
    let portal = transaction.bind("SELECT shop FROM by_shop LIMIT $1", &[&10_i64]).await.unwrap();
    for rows in [4, 4, 2] {
        assert_eq!(transaction.query_portal(&portal, 4).await.unwrap().len(), rows);
    }
    transaction.commit().await.unwrap();
}

#[tokio::test]
async fn binary_values_come_back_as_they_were_sent() {
    let shop = Shop::with(1, "");
    let client = connect(&shop).await.unwrap();
    let types = [Type::BOOL, Type::FLOAT8, Type::TEXT, Type::BYTEA, Type::TIMESTAMP, Type::TEXT_ARRAY];
    let echo = client.prepare_typed("SELECT $1, $2, $3, $4, $5, $6", &types).await.unwrap();
    let time = UNIX_EPOCH + Duration::from_millis(1_772_323_200_250);
    let sent = (true, -0.1, "'); --é".to_owned(), vec![0_u8, 255], time, vec![Some("a".to_owned()), None]);
    let row = client.query_one(&echo, &[&sent.0, &sent.1, &sent.2, &sent.3, &sent.4, &sent.5]).await.unwrap();
    assert_eq!(sent, (row.get(0), row.get(1), row.get(2), row.get(3), row.get(4), row.get(5)));
}

#[tokio::test]
async fn queries_are_cancelled_and_connections_limited() {
    const ENDLESS: &str = "SELECT MAX(a.id + b.id + c.id + d.id) FROM every a, every b, every c, every d";
    let shop = Shop::with(1000, "--query-timeout 100000");
    let client = connect(&shop).await.unwrap();
    let cancelling = async {
        loop {
            tokio::time::sleep(Duration::from_millis(100)).await;
            client.cancel_token().cancel_query(NoTls).await.unwrap();
        }
    };
    let cancelled =
        tokio::select! { done = client.simple_query(ENDLESS) => done, () = cancelling => unreachable!() };
    assert_eq!(cancelled.unwrap_err().code(), Some(&SqlState::QUERY_CANCELED));
    shop.psql(&[&format!("SET statement_timeout = '50ms'; {ENDLESS}")]).arg("-q").refused("more than 50ms");

    let mut open = Vec::new();
    let refusal = loop {
        match connect(&shop).await {
            Ok(client) if open.len() < 200 => open.push(client),
            other => break other.unwrap_err(),
        }
    };
    assert_eq!(refusal.code(), Some(&SqlState::TOO_MANY_CONNECTIONS));
    assert_eq!(open[0].query_one("SELECT 1", &[]).await.unwrap().get::<_, i64>(0), 1);
}

#[test]
fn a_message_past_the_limit_is_refused_by_its_length() {
    let shop = Shop::with(1, "");
    let mut socket = harness::http::connect(shop.pg);
    socket.write_all(b"\0\0\0\x10\0\x03\0\0user\0a\0\0Q\x10\0\0\0").unwrap();
    let mut reply = Vec::new();
    socket.read_to_end(&mut reply).unwrap();
    assert!(String::from_utf8_lossy(&reply).contains("a message is over 2 MiB"));
}

#[cfg(unix)]
#[test]
fn the_token_is_the_password_and_a_certificate_makes_tls_a_must() {
    let keys = harness::server::Server::new();
    keys.make_certificates();
    std::fs::write(keys.path("token"), "s3cret\n").unwrap();
    let [token, certificate, key, authority] =
        ["token", "server.pem", "server.key", "ca.pem"].map(|name| keys.path(name).display().to_string());
    let shop = Shop::start(3, &format!("--token-file {token} --tls-cert {certificate} --tls-key {key}"));
    let psql = |mode: &str, password: &str| {
        let mut psql = shop.psql(&["SELECT SUM(n) FROM totals"]);
        psql.envs([("PGSSLMODE", mode), ("PGPASSWORD", password), ("PGSSLROOTCERT", &authority)]);
        psql
    };
    eventually("3\n", || psql("verify-full", "s3cret").ok());
    psql("verify-full", "wrong").refused("the password is not the job's token");
    psql("verify-full", "").refused("no password");
    psql("disable", "s3cret").refused("needs TLS");

    let shell = format!("shell --url https://{} --ca-file {authority}", shop.http);
    let ask = |token| leister_sql(&shop.folder, &shell).env("LEISTER_TOKEN", token).feed(b"SELECT 1 AS a");
    assert_eq!(ask("s3cret").stdout, "a\n1\n");
    assert!(ask("wrong").stderr.contains("the token is wrong"));
}

#[test]
fn a_port_that_cannot_be_served_is_refused_before_the_store_is_touched() {
    let folder = Folder::new();
    folder.append("job.sql", "SELECT 1");
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let run = |address: &str| {
        leister_sql(&folder, &format!("run job.sql --data-dir data --serve --http off --pg {address}"))
    };
    // The port is taken, so that nothing would listen off loopback even without the check.
    run(&format!("0.0.0.0:{}", taken.local_addr().unwrap().port()))
        .refused("anyone who reaches it could query");
    run(&taken.local_addr().unwrap().to_string()).refused("the port is in use");
    assert!(!folder.path("data").exists());
}
