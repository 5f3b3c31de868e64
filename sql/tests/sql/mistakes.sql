SELECT id,
    nme FROM t
--  ^ nme | name

SELECT id FROM orders
--             ^ orders | there are

SELECT t.id FROM t JOIN untimed u ON id = 1
--                                   ^ id | ambiguous

SELECT uper(name) FROM t
--     ^ uper | upper

SELECT name, COUNT(*) FROM t GROUP BY id
--     ^ GROUP BY

SELECT id FROM t WHERE id = = 1
--                          ^ Expected

SELECT id FROM t WHERE name = 'open
--                            ^ Unterminated

SELECT id FROM t LIMIT id
--                     ^ id

SELECT 1;
   UPDATE t SET id = 1
-- ^ expected CREATE

   SET 'parallelism.default' = '2'
-- ^ no settings | flags

SELECT id, name + ts FROM t
--         ^ +

SELECT id FROM t WHERE ts > id
--                     ^ >

SELECT id FROM t WHERE name AND id > 1
--                     ^ AND

SELECT id, sqrt(items) FROM t
--         ^ sqrt

SELECT id, SUM(name) FROM t GROUP BY id
--         ^ sum

SELECT id FROM t WHERE COUNT(*) > 1
--               ^ WHERE

SELECT id, YEAR(ts, 1) FROM t
--         ^ takes 1

SELECT id, YEAR(items) FROM t
--         ^ date_part

SELECT id, CAST(id AS MONEY) FROM t
--                    ^ no type | the types are

SELECT id, CAST(ts AS TIMESTAMP(6)) FROM t
--                    ^ millisecond | TIMESTAMP(3)

SELECT id, CAST(id AS DECIMAL(50, 2)) FROM t
--                    ^ 1 to 38 digits

SELECT id FROM t WHERE ts > 'yesterday'
--                          ^ yesterday

   SELECT id FROM t UNION SELECT id, name FROM t
-- ^ columns

SELECT id FROM t EXCEPT ALL SELECT id FROM untimed
--               ^ no EXCEPT ALL | leave out ALL

SELECT id INTO other FROM t
--        ^ cannot write | INSERT INTO

WITH RECURSIVE r AS (SELECT 1 AS n UNION ALL SELECT n + 1 FROM r) SELECT * FROM r
--   ^ RECURSIVE

SELECT id FROM t WHERE id = $1
--                          ^ no parameter

SELECT id FROM t WHERE ts > NOW()
--                          ^ two results | PROCTIME()

SELECT id, RANDOM() FROM t
--         ^ two results

SELECT id, DATE_FORMAT(ts, 'EEE') FROM t
--         ^ yyyy | TO_CHAR

SELECT id, REGEXP_EXTRACT(name, '(') FROM t
--         ^ unclosed group

SELECT id, JSON_VALUE(name, 'a.b') FROM t
--         ^ no JSON path

SELECT id, TIMESTAMPADD(FORTNIGHT, 1, ts) FROM t
--         ^ unit

SELECT id, TO_TIMESTAMP_LTZ(id, 2) FROM t
--         ^ 0, 3 or 6

SELECT id, LISTAGG(name, ',') FROM t GROUP BY id
--         ^ cannot be kept current | materialized view

SELECT id, MEDIAN(id) FROM t GROUP BY id
--         ^ cannot be kept current | materialized view

SELECT id, LAST_VALUE(name) FROM t GROUP BY id
--         ^ needs an order | ORDER BY time

SELECT id, COUNT(*) FROM t GROUP BY ROLLUP (id)
--                                  ^ UNION ALL

SELECT id, COUNT(DISTINCT name) OVER (ORDER BY ts) FROM t
--         ^ DISTINCT cannot stand with OVER | HOP

SELECT id, NTILE(4) OVER (ORDER BY id) FROM t
--         ^ ntile cannot be kept current

SELECT id, LAG(name, id) OVER (ORDER BY ts) FROM t
--         ^ constant

SELECT SUM(id) OVER (ORDER BY ts RANGE INTERVAL '1' MONTH PRECEDING) FROM t
--                               ^ days for months

SELECT SUM(id) OVER (ORDER BY id GROUPS 1 PRECEDING) FROM t
--                               ^ a frame is in ROWS

CREATE MATERIALIZED VIEW v AS
SELECT id FROM t ORDER BY id LIMIT 100001
--                           ^ at most the first 100000

CREATE MATERIALIZED VIEW v AS
SELECT id FROM t ORDER BY id OFFSET 1
--                           ^ constant LIMIT

SELECT id, (SELECT name FROM untimed) FROM t
--          ^ several rows | LIMIT 1

SELECT id FROM t WHERE id NOT IN (SELECT u.id FROM untimed u WHERE u.ts > t.ts)
--                            ^ NOT EXISTS

SELECT id FROM t WHERE EXISTS (SELECT 1 FROM untimed u WHERE u.id > t.id ORDER BY ts LIMIT 2 OFFSET 1)
--                     ^ JOIN

SELECT * FROM TABLE(TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '1' MONTH))
--                  ^ DATE_TRUNC

SELECT * FROM TABLE(TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '0' SECOND))
--                  ^ from a millisecond

SELECT * FROM TABLE(TUMBLE(TABLE t, DESCRIPTOR(id), INTERVAL '1' SECOND))
--                                  ^ needs a TIMESTAMP | TO_TIMESTAMP_LTZ

SELECT * FROM TABLE(HOP(TABLE t, DESCRIPTOR(ts), INTERVAL '2' HOUR, INTERVAL '1' HOUR))
--                  ^ slide or step comes first

SELECT * FROM TABLE(CUMULATE(TABLE t, DESCRIPTOR(ts), INTERVAL '2' HOUR, INTERVAL '5' HOUR))
--                  ^ whole number of steps

SELECT * FROM TABLE(SESSION(TABLE untimed, DESCRIPTOR(ts), INTERVAL '1' HOUR))
--                  ^ needs a time with a watermark | WATERMARK FOR

SELECT * FROM TABLE(slide(TABLE t))
--                  ^ no table function | TUMBLE

SELECT id, TUMBLE_START(ts, INTERVAL '1' HOUR) FROM t
--         ^ GROUP BY

SELECT t.id FROM t JOIN untimed FOR SYSTEM_TIME AS OF t.ts AS u ON t.id = u.id
--                                  ^ watermark | PROCTIME()

SELECT id FROM t FOR SYSTEM_TIME AS OF ts
--                   ^ right of a join

SELECT n, PROCTIME() FROM (SELECT COUNT(*) AS n FROM t)
--        ^ rows that change

SELECT x FROM t, UNNEST(name) AS u(x)
--               ^ ARRAY or a MAP | STRING_TO_ARRAY

SELECT x FROM t, UNNEST(items) WITH ORDINALITY AS u(x, i)
--               ^ GENERATE_SERIES

SELECT x FROM t LEFT JOIN UNNEST(items) AS u(x) ON x > 1
--                        ^ ON TRUE

SELECT * FROM t MATCH_RECOGNIZE (PATTERN (a) DEFINE a AS id > 1)
--              ^ LAG

CREATE VIEW t AS SELECT 1
--          ^ already

CREATE VIEW v (a, b) AS SELECT 1
--             ^ names 2 columns

CREATE FUNCTION f(a BIGINT) RETURN a + b
--                                     ^ no parameter 'b'

CREATE FUNCTION f AS 'com.example.F'
--              ^ Java class | RETURN

ALTER VIEW v VERSION 10000 REBUILD
--                   ^ at most 9999
