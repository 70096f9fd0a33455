import { createTrigger, INSERT, identifier, literal } from './sql-text.ts'
import { MAX_TYPE_LENGTH, TABLE, type Trigger } from './table.ts'

/** The payload column is wider than a message, so that a row that is too large fails no writer's transaction. */
const CREATE = `SET NAMES utf8mb4;

CREATE TABLE IF NOT EXISTS ${TABLE} (
  id BIGINT UNSIGNED NOT NULL AUTO_INCREMENT PRIMARY KEY,
  channel VARCHAR(255) NOT NULL,
  type VARCHAR(${MAX_TYPE_LENGTH}) NOT NULL,
  payload MEDIUMTEXT
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4;`

const EXAMPLE_ACCOUNT = { user: 'relay', database: 'network' }

/** For MySQL and MariaDB. The grant is a comment, because only the operator knows the account's host. */
export function mysqlSql({ user, database } = EXAMPLE_ACCOUNT, trigger?: Trigger): string {
  const grant = `-- The relay's account needs no more than this:
-- GRANT SELECT, DELETE ON ${identifier(database)}.${TABLE} TO ${literal(user)}@'%';`
  return [CREATE, grant, ...(trigger ? triggers(trigger) : [])].join('\n\n')
}

/** The column's type is not known here. Numbers are "binary" too, but have at most 16 hex digits. */
function asText(column: string): string {
  const dashed = `INSERT(INSERT(INSERT(INSERT(HEX(${column}), 21, 0, '-'), 17, 0, '-'), 13, 0, '-'), 9, 0, '-')`
  return `IF(CHARSET(${column}) = 'binary' AND LENGTH(HEX(${column})) = 32,
    LOWER(CONVERT(${dashed} USING utf8mb4)),
    CAST(${column} AS CHAR CHARACTER SET utf8mb4))`
}

function triggers(trigger: Trigger): string[] {
  const [before, after] = ['OLD', 'NEW'].map((row) => `${row}.${identifier(trigger.key)}`) as [string, string]
  const announce = (column: string): string =>
    `  ${INSERT} VALUES (${literal(trigger.channel)}, ${literal(trigger.type)}, ${asText(column)});`
  return [
    `${createTrigger(trigger, 'INSERT')}\n${announce(after)}`,
    `${createTrigger(trigger, 'DELETE')}\n${announce(before)}`,
    // By its bytes, since "Alice" and "alice" are one key to a collation and two to a cache.
    `DELIMITER //
${createTrigger(trigger, 'UPDATE')} BEGIN
${announce(after)}
  IF NOT (HEX(${before}) <=> HEX(${after})) THEN
${announce(before).replace(/^/gm, '  ')}
  END IF;
END//
DELIMITER ;`,
  ]
}
