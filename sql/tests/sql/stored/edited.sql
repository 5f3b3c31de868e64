CREATE TABLE sales (item VARCHAR, cents BIGINT, pt AS PROCTIME())
WITH ('connector' = 'filesystem', 'path' = 'sales', 'format' = 'json');
CREATE TABLE names (item VARCHAR, name VARCHAR) WITH ('connector' = 'filesystem', 'path' = 'names', 'format' = 'json');
CREATE TABLE named (name VARCHAR, cents BIGINT) PARTITIONED BY (name)
WITH ('connector' = 'filesystem', 'path' = 'named', 'format' = 'json');
CREATE TABLE counts (item VARCHAR, n BIGINT) WITH ('connector' = 'filesystem', 'path' = 'counts', 'format' = 'json');

INSERT INTO named SELECT name, cents FROM sales s JOIN names FOR SYSTEM_TIME AS OF s.pt AS n ON s.item = n.item;
INSERT INTO counts SELECT item, COUNT(*) FROM sales GROUP BY item;
CREATE MATERIALIZED VIEW kept AS SELECT item, SUM(cents) AS total FROM sales WHERE cents > 0 GROUP BY item;
CREATE MATERIALIZED VIEW rebuilt AS SELECT item, SUM(cents) AS dear FROM sales WHERE cents > 0 GROUP BY item;
