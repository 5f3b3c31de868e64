-- Prices in another currency.
-- Gives: auction BIGINT, bidder BIGINT, price DECIMAL(23, 3), `dateTime` TIMESTAMP(3), extra VARCHAR
SELECT auction, bidder, 0.908 * price AS price, `dateTime`, extra FROM bid
