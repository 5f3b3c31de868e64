-- Each auction's ten highest bids.
-- Gives: auction BIGINT, price BIGINT, place BIGINT, bidder BIGINT, channel VARCHAR, url VARCHAR, `dateTime` TIMESTAMP(3), extra VARCHAR
SELECT auction, price, place, bidder, channel, url, `dateTime`, extra
FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY auction ORDER BY price DESC) AS place FROM bid)
WHERE place <= 10
