import type { RowDataPacket } from 'mysql2/promise'
import { groupBy } from '../../base/group-by.ts'
import { Accounts, accountName } from './mysql-accounts.ts'
import type { MysqlConnection } from './mysql-connection.ts'
import { ENFORCES_GTIDS } from './mysql-sql.ts'
import type { ForeignKey, InstalledTrigger, Schema, Table } from './schema.ts'
import { sameName } from './watch.ts'

const TABLES = `SELECT TABLE_NAME AS name, TABLE_TYPE AS kind, CREATE_TIME AS created, TRANSACTIONS AS transactions
  FROM information_schema.TABLES LEFT JOIN information_schema.ENGINES USING (ENGINE) WHERE TABLE_SCHEMA = DATABASE()`
const COLUMNS = `SELECT TABLE_NAME AS owner, COLUMN_NAME AS name, DATA_TYPE AS type
  FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = DATABASE() ORDER BY ORDINAL_POSITION`
const TRIGGERS = `SELECT TRIGGER_NAME AS name, EVENT_OBJECT_TABLE AS owner, ACTION_TIMING AS timing,
  EVENT_MANIPULATION AS event, ACTION_STATEMENT AS body, CREATED AS created, DEFINER AS definer
  FROM information_schema.TRIGGERS WHERE EVENT_OBJECT_SCHEMA = DATABASE() ORDER BY TRIGGER_NAME`
const KEYS = `SELECT k.TABLE_NAME AS owner, k.CONSTRAINT_NAME AS id, k.COLUMN_NAME AS name,
  NULLIF(k.REFERENCED_TABLE_SCHEMA, k.TABLE_SCHEMA) AS parentDatabase, k.REFERENCED_TABLE_NAME AS parent,
  k.REFERENCED_COLUMN_NAME AS parentColumn, r.DELETE_RULE AS onDelete, r.UPDATE_RULE AS onUpdate
  FROM information_schema.KEY_COLUMN_USAGE AS k JOIN information_schema.REFERENTIAL_CONSTRAINTS AS r
    ON r.CONSTRAINT_NAME = k.CONSTRAINT_NAME AND BINARY r.TABLE_NAME = BINARY k.TABLE_NAME
  WHERE k.TABLE_SCHEMA = DATABASE() AND r.CONSTRAINT_SCHEMA = DATABASE() AND k.REFERENCED_TABLE_NAME IS NOT NULL
  ORDER BY k.CONSTRAINT_NAME, k.ORDINAL_POSITION`
const INDEXES = `SELECT TABLE_NAME AS owner, INDEX_NAME AS id, COLUMN_NAME AS name FROM information_schema.STATISTICS
  WHERE TABLE_SCHEMA = DATABASE() AND INDEX_TYPE = 'BTREE' AND SUB_PART IS NULL ORDER BY INDEX_NAME, SEQ_IN_INDEX`

const ACTIONS = ['CASCADE', 'SET NULL', 'SET DEFAULT']

type Group = [RowDataPacket, ...RowDataPacket[]]

const namesIn = (rows: RowDataPacket[] = []): string[] => rows.map(({ name }) => String(name))

export async function readMysqlSchema({ query }: MysqlConnection): Promise<Schema> {
  const accounts = await Accounts.read(query)
  const columns = groupBy(await query(COLUMNS), ({ owner }) => owner)
  const tables = new Map<string, Table>()
  for (const { name, kind, created, transactions } of await query(TABLES)) {
    tables.set(accounts.fold(name), {
      name,
      kind: kind === 'VIEW' ? 'view' : 'table',
      hasTransactions: transactions !== 'NO',
      columns: namesIn(columns.get(name)),
      vectors: namesIn(columns.get(name)?.filter(({ type }) => type === 'vector')),
      created: String(created),
    })
  }
  const triggers = (await query(TRIGGERS)).map(
    ({ name, owner, timing, event, body, created, definer }): InstalledTrigger => ({
      name,
      table: owner,
      timing,
      event,
      body: String(body),
      created: String(created),
      definer: { name: accountName(String(definer)), state: 'unknown' },
    }),
  )
  const schema: Schema = {
    account: accounts.own,
    table: (name) => tables.get(accounts.fold(name)),
    foreignKeys: await readForeignKeys(query),
    // MariaDB lists a trigger, without its text, to any account that may write to its table.
    triggers: triggers.filter(({ table }) => accounts.own.may('TRIGGER', table)),
    readersBlockWriters: false,
    refusesMixedEngines: Number((await query(`SELECT ${ENFORCES_GTIDS} AS isOn`))[0]?.isOn) === 1,
  }
  await accounts.judgeDefiners(schema)
  return schema
}

async function readForeignKeys(query: MysqlConnection['query']): Promise<ForeignKey[]> {
  const read = async (sql: string): Promise<Group[]> => [
    ...groupBy(await query(sql), ({ owner, id }) => JSON.stringify([owner, id])).values(),
  ]
  const keys = (await read(KEYS)).filter(([key]) => ACTIONS.includes(key.onDelete) || ACTIONS.includes(key.onUpdate))
  const indexes = keys.length > 0 ? await read(INDEXES) : []
  return keys.map((rows) => {
    const [{ owner, parent, parentDatabase, onDelete, onUpdate }] = rows
    const columns = namesIn(rows)
    const serves = (index: Group): boolean =>
      index[0].owner === owner && columns.every((column, at) => sameName(column, String(index[at]?.name)))
    return {
      table: owner,
      columns,
      index: indexes.find(serves)?.[0].id,
      parent,
      parentColumns: rows.map(({ parentColumn }) => parentColumn),
      parentDatabase: parentDatabase ?? undefined,
      onDelete: onDelete === 'CASCADE' ? 'deletes' : ACTIONS.includes(onDelete) ? 'updates' : 'nothing',
      onUpdate: ACTIONS.includes(onUpdate) ? 'updates' : 'nothing',
    }
  })
}
