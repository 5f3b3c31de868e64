-- Every bid.
-- Gives: auction BIGINT, bidder BIGINT, price BIGINT, `dateTime` TIMESTAMP(3), extra VARCHAR
SELECT auction, bidder, price, `dateTime`, extra FROM bid
