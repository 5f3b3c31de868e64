-- Each bidder's last bid in each auction.
-- Gives: auction BIGINT, bidder BIGINT, `dateTime` TIMESTAMP(3), price BIGINT, channel VARCHAR, url VARCHAR, extra VARCHAR
SELECT auction, bidder, `dateTime`, price, channel, url, extra
FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY bidder, auction ORDER BY `dateTime` DESC) AS place FROM bid)
WHERE place <= 1
