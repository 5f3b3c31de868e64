-- Each category's mean closing price.
-- Gives: category BIGINT, price BIGINT
SELECT category, CAST(AVG(price) AS BIGINT) AS price FROM (
    SELECT MAX(b.price) AS price, a.category
    FROM auction a, bid b WHERE a.id = b.auction AND b.`dateTime` BETWEEN a.`dateTime` AND a.expires
    GROUP BY a.id, a.category
) closing GROUP BY category
