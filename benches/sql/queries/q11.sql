-- Each bidder's sessions.
-- Gives: bidder BIGINT, bids BIGINT, began TIMESTAMP(3), ended TIMESTAMP(3)
SELECT b.bidder, COUNT(*) AS bids, SESSION_START(b.`dateTime`, INTERVAL '10' SECOND) AS began,
    SESSION_END(b.`dateTime`, INTERVAL '10' SECOND) AS ended
FROM bid b GROUP BY b.bidder, SESSION(b.`dateTime`, INTERVAL '10' SECOND)
