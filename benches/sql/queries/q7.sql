-- The highest bids of each window.
-- Gives: auction BIGINT, price BIGINT, bidder BIGINT, `dateTime` TIMESTAMP(3), extra VARCHAR
SELECT b.auction, b.price, b.bidder, b.`dateTime`, b.extra FROM bid b JOIN (
    SELECT MAX(price) AS price, window_end
    FROM TABLE(TUMBLE(TABLE bid, DESCRIPTOR(`dateTime`), INTERVAL '10' SECOND)) GROUP BY window_start, window_end
) best ON b.price = best.price
WHERE b.`dateTime` BETWEEN best.window_end - INTERVAL '10' SECOND AND best.window_end
