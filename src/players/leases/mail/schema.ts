// The table of mail. docs/mail.md describes it, and later releases must read it.
// Stores insert keys in any spelling, so the database itself works out `lease_key`, by the rules of `rowKeyOf`.
import { MAX_PAYLOAD_BYTES } from './letter.ts'

export const MAIL = 'craftbus_mail'
/** It gives a key's waiting letters in order, and the oldest of the done letters. */
export const BY_STATE = 'craftbus_mail_by_state'

const checks = (payloadBytes: string): string =>
  `CONSTRAINT craftbus_mail_needs_key_and_id CHECK (LENGTH(\`key\`) > 0 AND LENGTH(id) > 0),
  CONSTRAINT craftbus_mail_payload_too_large CHECK (${payloadBytes} <= ${MAX_PAYLOAD_BYTES})`

const MYSQL_DASHED = `IF(LENGTH(\`key\`) = 32 AND \`key\` REGEXP '[0-9a-fA-F]{32}',
  INSERT(INSERT(INSERT(INSERT(\`key\`, 21, 0, '-'), 17, 0, '-'), 13, 0, '-'), 9, 0, '-'), \`key\`)`
/** MySQL's LOWER would change letters outside ASCII too. */
const MYSQL_KEY = [...'ABCDEFGHIJKLMNOPQRSTUVWXYZ'].reduce(
  (text, letter) => `REPLACE(${text},'${letter}','${letter.toLowerCase()}')`,
  MYSQL_DASHED,
)
const TEXT = 'CHARACTER SET utf8mb4 COLLATE utf8mb4_bin NOT NULL'

const sqliteKey = (key: string): string =>
  `lower(CASE WHEN length(${key}) = 32 AND ${key} NOT GLOB '*[^0-9a-fA-F]*' THEN substr(${key}, 1, 8) || '-' ||
  substr(${key}, 9, 4) || '-' || substr(${key}, 13, 4) || '-' || substr(${key}, 17, 4) || '-' || substr(${key}, 21)
  ELSE ${key} END)`

export const CREATE_MAIL = {
  mysql: `CREATE TABLE IF NOT EXISTS ${MAIL} (seq BIGINT NOT NULL AUTO_INCREMENT PRIMARY KEY,
    name VARBINARY(64) NOT NULL, \`key\` VARCHAR(255) ${TEXT}, id VARBINARY(255) NOT NULL, payload MEDIUMTEXT ${TEXT},
    posted_at DATETIME NOT NULL DEFAULT CURRENT_TIMESTAMP, done_at DATETIME,
    lease_key VARBINARY(255) AS (${MYSQL_KEY}) STORED,
    UNIQUE craftbus_mail_by_id (name, lease_key, id), INDEX ${BY_STATE} (done_at, name, lease_key, seq),
    ${checks('LENGTH(payload)')}) ENGINE = InnoDB`.replace(/\s+/g, ' '),
  /** Triggers stand in for a generated column, with which the SQLite of an old Minecraft server could not open the file. */
  sqlite: [
    `CREATE TABLE IF NOT EXISTS ${MAIL} (seq INTEGER PRIMARY KEY AUTOINCREMENT,
      name TEXT NOT NULL, \`key\` TEXT NOT NULL, id TEXT NOT NULL, payload TEXT NOT NULL,
      posted_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP, done_at TEXT, lease_key TEXT,
      UNIQUE (name, lease_key, id), ${checks('LENGTH(CAST(payload AS BLOB))')})`,
    `CREATE INDEX IF NOT EXISTS ${BY_STATE} ON ${MAIL} (done_at, name, lease_key, seq)`,
    `CREATE TRIGGER IF NOT EXISTS craftbus_mail_repeat BEFORE INSERT ON ${MAIL} BEGIN SELECT RAISE(IGNORE) FROM ${MAIL}
      WHERE name = NEW.name AND lease_key = ${sqliteKey('NEW.`key`')} AND id = NEW.id; END`,
    `CREATE TRIGGER IF NOT EXISTS craftbus_mail_key AFTER INSERT ON ${MAIL} BEGIN
      UPDATE ${MAIL} SET lease_key = ${sqliteKey('`key`')} WHERE seq = NEW.seq; END`,
    // For letters that came between the table and its triggers.
    `UPDATE OR IGNORE ${MAIL} SET lease_key = ${sqliteKey('`key`')} WHERE done_at IS NULL AND lease_key IS NULL`,
  ],
}
