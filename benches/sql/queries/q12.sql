-- Each bidder's bids in windows of processing time.
-- Gives: bidder BIGINT, bids BIGINT, began TIMESTAMP(3), ended TIMESTAMP(3)
WITH arrivals AS (SELECT *, PROCTIME() AS read_at FROM bid)
SELECT bidder, COUNT(*) AS bids, window_start, window_end
FROM TABLE(TUMBLE(TABLE arrivals, DESCRIPTOR(read_at), INTERVAL '10' SECOND)) GROUP BY bidder, window_start, window_end
