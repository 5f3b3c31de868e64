CREATE TABLE orders (
    time TIMESTAMP, item VARCHAR, cents BIGINT,
    WATERMARK FOR time AS time - INTERVAL '1' MINUTE
) WITH ('connector' = 'filesystem', 'path' = 'sql/examples/orders.csv', 'format' = 'csv');

CREATE MATERIALIZED VIEW hourly AS
SELECT window_start AS hour, COUNT(*) AS orders, SUM(cents) AS cents
FROM TABLE(TUMBLE(TABLE orders, DESCRIPTOR(time), INTERVAL '1' HOUR)) GROUP BY window_start, window_end;

SELECT * FROM hourly;
