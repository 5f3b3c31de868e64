//! Imports from a real MariaDB.

use serde_json::json;
use test_mysql::MariaDb;

use super::job::Job;

#[test]
fn a_table_is_imported_with_its_types() {
    let (mut job, server) = (Job::new(), MariaDb::start());
    server.sql(
        r#"CREATE TABLE shop.orders (id INT PRIMARY KEY, paid BOOL, price DECIMAL(7, 2), placed DATETIME(3), due DATE, tags JSON);
        INSERT INTO shop.orders VALUES (1, TRUE, 12.5, '2026-03-01 14:00:00.123', '2026-04-02', '["a"]'), (2, NULL, NULL, NULL, NULL, NULL);
        CREATE USER app@'127.0.0.1' IDENTIFIED BY 'p@ss/w%rd'; GRANT SELECT ON shop.* TO app@'127.0.0.1'"#,
    );
    job.prepare = Box::new(|command| _ = command.env("SECRET", "p@ss/w%rd"));
    let url = server.url();
    let options = format!(
        "'connector' = 'jdbc', 'url' = 'jdbc:{url}', 'table-name' = 'orders', 'username' = 'app', 'password' = '${{SECRET}}'"
    );
    job.read("paid BOOLEAN, Price DECIMAL(7, 2), placed TIMESTAMP(3), due DATE, tags ARRAY<VARCHAR>", &options).is(&[
        json!({"paid": true, "Price": 12.5, "placed": "2026-03-01T14:00:00.123Z", "due": "2026-04-02", "tags": ["a"]}),
        json!({"paid": null, "Price": null, "placed": null, "due": null, "tags": null}),
    ]);
}
