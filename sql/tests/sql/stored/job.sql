CREATE TABLE t (
    id BIGINT, k VARCHAR, n INT, price DECIMAL(9, 2), ratio DOUBLE, tags ARRAY<VARCHAR>, ts TIMESTAMP,
    WATERMARK FOR ts AS ts - INTERVAL '5' SECOND
) WITH ('connector' = 'filesystem', 'path' = 'input', 'format' = 'json');

CREATE MATERIALIZED VIEW totals AS
SELECT k, COUNT(*) AS c, SUM(n) AS s, SUM(price) AS p, AVG(ratio) AS r, STDDEV(ratio) AS d, MAX(ts) AS last,
    COUNT(DISTINCT n) AS different
FROM t GROUP BY k;
CREATE MATERIALIZED VIEW odd_keys AS
SELECT price, ratio > 0 AS up, CAST(ts AS DATE) AS day, tags, COUNT(*) AS c FROM t GROUP BY 1, 2, 3, 4;
CREATE MATERIALIZED VIEW extremes AS SELECT MIN(c) AS least, MAX(p) AS most FROM totals;
CREATE MATERIALIZED VIEW dearest AS
SELECT k, id FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY k ORDER BY price DESC, id) AS place FROM t) WHERE place <= 2;
CREATE MATERIALIZED VIEW leading AS SELECT k FROM totals ORDER BY s DESC, k LIMIT 2;
CREATE MATERIALIZED VIEW pairs AS SELECT a.id, b.id AS other FROM t a JOIN t b ON a.id = b.n * 9;
CREATE MATERIALIZED VIEW lonely AS SELECT t.id, totals.c FROM t LEFT JOIN totals ON t.k = totals.k AND t.id < totals.c;
CREATE MATERIALIZED VIEW near AS
SELECT a.id, b.id AS other FROM t a LEFT JOIN t b ON a.k = b.k AND b.ts BETWEEN a.ts AND a.ts + INTERVAL '9' SECOND;
CREATE MATERIALIZED VIEW versions AS SELECT a.id, v.id AS other FROM t a JOIN t FOR SYSTEM_TIME AS OF a.ts AS v ON a.n + 1 = v.n;
CREATE MATERIALIZED VIEW hops AS
SELECT k, window_end, SUM(n) AS s, COUNT(DISTINCT n) AS different
FROM TABLE(HOP(TABLE t, DESCRIPTOR(ts), INTERVAL '20' SECOND, INTERVAL '1' MINUTE)) GROUP BY k, window_start, window_end;
CREATE MATERIALIZED VIEW so_far AS
SELECT window_end, COUNT(*) AS c, COUNT(DISTINCT k) AS different
FROM TABLE(CUMULATE(TABLE t, DESCRIPTOR(ts), INTERVAL '15' SECOND, INTERVAL '2' MINUTE)) GROUP BY window_start, window_end;
CREATE MATERIALIZED VIEW visits AS
SELECT k, SESSION_START(ts, INTERVAL '9' SECOND) AS began, COUNT(*) AS c FROM t GROUP BY k, SESSION(ts, INTERVAL '9' SECOND);
CREATE MATERIALIZED VIEW members AS
SELECT id, window_end FROM TABLE(SESSION(TABLE t PARTITION BY k, DESCRIPTOR(ts), INTERVAL '9' SECOND));
CREATE MATERIALIZED VIEW running AS
SELECT id, SUM(n) OVER (PARTITION BY k ORDER BY ts) AS s, LAG(id) OVER (ORDER BY price, id) AS cheaper FROM t;

SELECT * FROM totals;
SELECT * FROM odd_keys;
SELECT * FROM extremes;
SELECT * FROM dearest;
SELECT * FROM leading;
SELECT * FROM pairs;
SELECT * FROM lonely;
SELECT * FROM near;
SELECT * FROM versions;
SELECT * FROM hops;
SELECT * FROM so_far;
SELECT * FROM visits;
SELECT * FROM members;
SELECT * FROM running;
