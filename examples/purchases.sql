-- Then have the outbox announce this table. See docs/purchases.md.
CREATE TABLE IF NOT EXISTS purchases (
  -- The store's own id for this order line, so that a repeated webhook is one purchase.
  id VARCHAR(64) NOT NULL PRIMARY KEY,
  -- A UUID in any other spelling would match no player.
  player CHAR(36) NOT NULL CHECK (player REGEXP '^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$'),
  item VARCHAR(64) NOT NULL,
  state ENUM('pending', 'claimed', 'done') NOT NULL DEFAULT 'pending',
  claimed_by VARCHAR(255),
  claimed_at DATETIME,
  KEY by_state (state, player)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin;
