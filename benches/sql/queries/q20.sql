-- The bids of one category, with their auctions.
-- Gives: auction BIGINT, bidder BIGINT, price BIGINT, channel VARCHAR, url VARCHAR, bid_time TIMESTAMP(3), bid_extra VARCHAR, itemName VARCHAR, description VARCHAR, initialBid BIGINT, reserve BIGINT, `dateTime` TIMESTAMP(3), expires TIMESTAMP(3), seller BIGINT, category BIGINT, extra VARCHAR
SELECT auction, bidder, price, channel, url, CAST(b.`dateTime` AS TIMESTAMP(3)) AS bid_time, b.extra AS bid_extra, itemName,
    description, initialBid, reserve, CAST(a.`dateTime` AS TIMESTAMP(3)) AS opened, expires, seller, category, a.extra
FROM bid AS b INNER JOIN auction AS a ON b.auction = a.id WHERE a.category = 10
