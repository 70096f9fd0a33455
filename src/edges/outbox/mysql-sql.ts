import { MAX_MESSAGE_BYTES } from '../../message/message.ts'
import { GAP } from '../../message/reserved.ts'
import type { Cascade } from './cascades.ts'
import type { Dialect } from './dialect.ts'
import { JOIN, joinPrefix } from './joins.ts'
import type { Event, ForeignKey } from './schema.ts'
import { INSERT, identifier, insertGap, literal } from './sql-text.ts'
import { MAX_TYPE_LENGTH, TABLE } from './table.ts'
import type { Watch } from './watch.ts'

/** A trigger keeps the mode that it was made in. Outside strict mode, a value that does not convert is no error. */
export const SET_MODE = "SET NAMES utf8mb4, sql_mode = ''"

/** The payload column is wider than a message, so that a row that is too large fails no writer's transaction. */
const CREATE = `CREATE TABLE IF NOT EXISTS ${TABLE} (
  id BIGINT UNSIGNED NOT NULL AUTO_INCREMENT PRIMARY KEY,
  channel VARCHAR(255) NOT NULL,
  type VARCHAR(${MAX_TYPE_LENGTH}) NOT NULL,
  payload MEDIUMTEXT
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4`

/**
 * What a migration can do to a trigger. Any other error must reach the writer: after a deadlock, for one, its
 * transaction has already been rolled back.
 */
const AFTER_MIGRATION = Object.values({
  noColumn: 1054,
  noRightOnTable: 1142,
  noRightOnColumn: 1143,
  noTable: 1146,
  noIndex: 1176,
  typeWithoutText: 1210,
  mixedCollations: 1267,
}).join(', ')

/** MariaDB has no such setting, and skips what is in this kind of comment. */
export const ENFORCES_GTIDS = "(FALSE /*!50700 OR @@log_bin AND @@enforce_gtid_consistency = 'ON' */)"

/** Outside a stored program, a bad value for a setting is the only way to stop a script with words of our own. */
function engineGuard({ table }: Watch): string {
  return `SET sql_mode = IF(${ENFORCES_GTIDS} AND (
  SELECT COUNT(DISTINCT TRANSACTIONS) FROM information_schema.TABLES JOIN information_schema.ENGINES USING (ENGINE)
  WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME IN (${literal(table)}, '${TABLE}')
) > 1, 'With GTIDs these triggers would fail every write. Convert the table to InnoDB first', '')`
}

const EXAMPLE_ACCOUNT = { user: 'relay', database: 'network' }

/** For MySQL and MariaDB. The grants are a comment, because only the operator knows the account's host. */
export function mysqlDialect({ user, database } = EXAMPLE_ACCOUNT): Dialect {
  const grant = (rights: string, table: string): string =>
    `-- GRANT ${rights} ON ${identifier(database)}.${table} TO ${literal(user)}@'%';`
  const grants = (watches: readonly Watch[]): string[] => [
    "-- To publish the rows, the relay's account needs no more than this:",
    grant('SELECT, DELETE', TABLE),
    ...watches.flatMap(({ via }) =>
      via ? grant(`SELECT (${identifier(via.on)}, ${identifier(via.key)})`, identifier(via.table)) : [],
    ),
    '-- To check the triggers as well:',
    grant('SELECT, TRIGGER', '*'),
  ]
  const forShell = (sql: string): string => (sql.endsWith('END') ? `DELIMITER //\n${sql}//\nDELIMITER ;` : `${sql};`)
  return {
    createTable: CREATE,
    keeper: { role: 'shows-definer', table: TABLE, timing: 'BEFORE', event: 'UPDATE', body: 'BEGIN END' },
    rowTrigger,
    cascadeTrigger,
    guards: (watch) => [engineGuard(watch)],
    script: (statements, watches) =>
      [...[SET_MODE, ...statements].map(forShell), grants(watches).join('\n')].join('\n\n'),
  }
}

/** Decided as the trigger runs, since a migration can change a column's type. CONCAT makes text of all but bytes. */
function spellings(column: string): { isBytes: string; hex: string; text: string } {
  const value = `LEFT(CONCAT(${column}), ${MAX_MESSAGE_BYTES})`
  return {
    isBytes: `CHARSET(CONCAT(${column})) = 'binary'`,
    hex: `LOWER(CONVERT(HEX(${value}) USING utf8mb4))`,
    text: `CONVERT(${value} USING utf8mb4)`,
  }
}

export function asPayload(column: string): string {
  const { isBytes, hex, text } = spellings(column)
  const dashed = [21, 17, 13, 9].reduce((inner, at) => `INSERT(${inner}, ${at}, 0, '-')`, hex)
  return `IF(${isBytes},
    IF(LENGTH(${column}) = 16, ${dashed}, ${hex}),
    ${text})`
}

function messageFor(watch: Watch, column: string): { type: string; payload: string } {
  if (!watch.via) return { type: watch.type, payload: asPayload(column) }
  const { isBytes, hex, text } = spellings(column)
  const value = `IF(${isBytes}, CONCAT('x', ${hex}), CONCAT('t', ${text}))`
  return { type: JOIN, payload: `CONCAT(${literal(joinPrefix(watch))}, IFNULL(${value}, 'x'))` }
}

/** By bytes too, since "Alice" and "alice" are one value to a collation. By value too, since a FLOAT's text is rounded. */
function changed(columns: string[]): string {
  const same = columns
    .map(identifier)
    .map((name) => `OLD.${name} <=> NEW.${name} AND CAST(OLD.${name} AS BINARY) <=> CAST(NEW.${name} AS BINARY)`)
  return `NOT (${same.join('\n    AND ')})`
}

const when = (condition: string, statement: string): string => `IF ${condition} THEN\n  ${statement};\n  END IF`
const block = (...statements: string[]): string => `BEGIN\n${statements.map((each) => `  ${each};\n`).join('')}END`
const HANDLER = `DECLARE CONTINUE HANDLER FOR ${AFTER_MIGRATION} BEGIN END`

function rowTrigger(watch: Watch, event: Event): string {
  const announce = (row: 'OLD' | 'NEW'): string => {
    const { type, payload } = messageFor(watch, `${row}.${identifier(watch.key)}`)
    return `${INSERT} VALUES (${literal(watch.channel)}, ${literal(type)}, ${payload})`
  }
  if (event !== 'UPDATE') return block(HANDLER, announce(event === 'INSERT' ? 'NEW' : 'OLD'))
  return block(
    HANDLER,
    watch.columns ? when(changed([watch.key, ...watch.columns]), announce('NEW')) : announce('NEW'),
    when(changed([watch.key]), announce('OLD')),
  )
}

/** Through each key's own index, so that it locks only the rows that the cascade is about to change. */
function rowsBelow(path: ForeignKey[]): string {
  const tables = path.map(({ table, index }, at) => {
    return `${identifier(table)} AS t${at}${index ? ` FORCE INDEX (${identifier(index)})` : ''}`
  })
  const matches = path.flatMap(({ columns, parentColumns }, at) =>
    columns.map((column, nth) => {
      const parent = at === 0 ? 'OLD' : `t${at - 1}`
      return `t${at}.${identifier(column)} = ${parent}.${identifier(parentColumns[nth] as string)}`
    }),
  )
  return `FROM ${tables.join(' STRAIGHT_JOIN ')}\n    WHERE ${matches.join(' AND ')}`
}

/**
 * A locking read, since the writer's snapshot may be older than a row. A cursor, since on MariaDB an INSERT ... SELECT
 * would hold the outbox's auto-increment lock against every other writer.
 */
function cascadeTrigger(watch: Watch, { event, path, byKey }: Cascade): string {
  if (event === 'UPDATE') return block(HANDLER, when(changed(path[0].parentColumns), insertGap(watch)))
  const { type, payload } = byKey
    ? messageFor(watch, `t${path.length - 1}.${identifier(watch.key)}`)
    : { type: GAP, payload: literal(watch.type) }
  const rows = byKey ? rowsBelow(path) : `${rowsBelow([path[0]])} LIMIT 1`
  return block(
    'DECLARE craftbus_payload MEDIUMTEXT CHARACTER SET utf8mb4',
    `DECLARE reached CURSOR FOR SELECT ${payload}\n    ${rows} LOCK IN SHARE MODE`,
    `DECLARE EXIT HANDLER FOR NOT FOUND, ${AFTER_MIGRATION} BEGIN END`,
    'OPEN reached',
    `LOOP
    FETCH reached INTO craftbus_payload;
    ${INSERT} VALUES (${literal(watch.channel)}, ${literal(type)}, craftbus_payload);
  END LOOP`,
  )
}
