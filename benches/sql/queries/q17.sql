-- Each auction's bids and prices by day.
-- Gives: auction BIGINT, `day` VARCHAR, bids BIGINT, low_bids BIGINT, middle_bids BIGINT, high_bids BIGINT, lowest BIGINT, highest BIGINT, mean BIGINT, total BIGINT
SELECT auction, DATE_FORMAT(`dateTime`, 'yyyy-MM-dd') AS `day`,
    COUNT(*) AS bids,
    COUNT(*) FILTER (WHERE price < 10000) AS low_bids,
    COUNT(*) FILTER (WHERE price >= 10000 AND price < 1000000) AS middle_bids,
    COUNT(*) FILTER (WHERE price >= 1000000) AS high_bids,
    MIN(price) AS lowest, MAX(price) AS highest, CAST(AVG(price) AS BIGINT) AS mean, SUM(price) AS total
FROM bid GROUP BY auction, DATE_FORMAT(`dateTime`, 'yyyy-MM-dd')
