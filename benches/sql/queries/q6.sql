-- Each seller's mean price over their last ten auctions.
-- Gives: seller BIGINT, price DOUBLE
SELECT seller, AVG(price) OVER (PARTITION BY seller ORDER BY `dateTime` ROWS BETWEEN 9 PRECEDING AND CURRENT ROW) AS price
FROM (
    SELECT a.seller, b.price, b.`dateTime`, ROW_NUMBER() OVER (PARTITION BY a.id, a.seller ORDER BY b.price DESC) AS place
    FROM auction a, bid b WHERE a.id = b.auction AND b.`dateTime` BETWEEN a.`dateTime` AND a.expires
) ranked WHERE place <= 1
