-- Its state is bounded: by the number of products and currencies, and by the watermark.

CREATE TABLE views (
    ts TIMESTAMP NOT NULL, visitor VARCHAR, url VARCHAR,
    WATERMARK FOR ts AS ts - INTERVAL '2' MINUTE
) WITH ('connector' = 'filesystem', 'path' = '../input/views', 'format' = 'json');

CREATE TABLE orders (
    ts TIMESTAMP NOT NULL, `order` VARCHAR, kind VARCHAR, currency VARCHAR, cents BIGINT,
    WATERMARK FOR ts AS ts - INTERVAL '2' MINUTE
) WITH ('connector' = 'filesystem', 'path' = '../input/orders', 'format' = 'json');

CREATE TABLE payments (
    ts TIMESTAMP NOT NULL, `order` VARCHAR, ok BOOLEAN,
    WATERMARK FOR ts AS ts - INTERVAL '2' MINUTE
) WITH ('connector' = 'filesystem', 'path' = '../input/payments', 'format' = 'json');

CREATE TABLE hourly (start BIGINT, views BIGINT, visitors BIGINT)
WITH ('connector' = 'filesystem', 'path' = 'hourly', 'format' = 'json');

CREATE MATERIALIZED VIEW total AS SELECT COUNT(*) AS views FROM views;

CREATE MATERIALIZED VIEW urls AS SELECT url, COUNT(*) AS views FROM views GROUP BY url;

CREATE MATERIALIZED VIEW best AS SELECT url AS best, views FROM urls ORDER BY views DESC, url LIMIT 10;

CREATE MATERIALIZED VIEW paid AS
SELECT o.currency, COUNT(*) AS pairs, SUM(o.cents) AS cents
FROM orders o JOIN payments p ON p.`order` = o.`order` AND p.ts BETWEEN o.ts AND o.ts + INTERVAL '15' MINUTE
WHERE o.kind = 'placed' AND p.ok
GROUP BY o.currency;

INSERT INTO hourly
SELECT CAST(window_start AS BIGINT), COUNT(*), COUNT(DISTINCT visitor)
FROM TABLE(TUMBLE(TABLE views, DESCRIPTOR(ts), INTERVAL '1' HOUR))
GROUP BY window_start, window_end;

-- Late rows would show here too.
CREATE MATERIALIZED VIEW damaged AS SELECT COUNT(*) AS damaged FROM dead_letters;

SELECT * FROM urls;
SELECT * FROM best;
SELECT * FROM paid;
SELECT * FROM damaged;
