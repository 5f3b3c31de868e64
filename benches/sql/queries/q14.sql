-- A filter, a CASE and a user's function.
-- Gives: auction BIGINT, bidder BIGINT, price DECIMAL(23, 3), daytime VARCHAR, `dateTime` TIMESTAMP(3), extra VARCHAR, cs BIGINT
SELECT auction, bidder, 0.908 * price AS price,
    CASE WHEN HOUR(`dateTime`) >= 8 AND HOUR(`dateTime`) <= 18 THEN 'day'
        WHEN HOUR(`dateTime`) <= 6 OR HOUR(`dateTime`) >= 20 THEN 'night' ELSE 'other' END AS daytime,
    `dateTime`, extra, count_char(extra, 'c') AS cs
FROM bid WHERE 0.908 * price > 1000000 AND 0.908 * price < 50000000
