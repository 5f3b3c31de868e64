-- Each bid with a row of a small table.
-- Gives: auction BIGINT, bidder BIGINT, price BIGINT, `dateTime` TIMESTAMP(3), `value` VARCHAR
SELECT b.auction, b.bidder, b.price, b.`dateTime`, s.`value` FROM (SELECT *, PROCTIME() AS read_at FROM bid) b
JOIN side_input FOR SYSTEM_TIME AS OF b.read_at AS s ON MOD(b.auction, 10000) = s.key
