-- The folders of each bid's URL.
-- Gives: auction BIGINT, bidder BIGINT, price BIGINT, channel VARCHAR, a VARCHAR, b VARCHAR, c VARCHAR
SELECT auction, bidder, price, channel,
    SPLIT_INDEX(url, '/', 3) AS a, SPLIT_INDEX(url, '/', 4) AS b, SPLIT_INDEX(url, '/', 5) AS c
FROM bid
