// What a database holds, as far as one account can see.

export const EVENTS = ['INSERT', 'UPDATE', 'DELETE'] as const
export type Event = (typeof EVENTS)[number]

export interface Table {
  name: string
  kind: 'table' | 'view' | 'virtual table'
  hasTransactions: boolean
  columns: string[]
  /** Those that no payload can be made from. */
  vectors: string[]
  /** Changes when it is made anew. */
  created: string
}

export interface ForeignKey {
  table: string
  columns: string[]
  /** The index of `table` that starts with those columns. */
  index: string | undefined
  parent: string
  parentColumns: string[]
  /** Set if the parent is in another database. */
  parentDatabase: string | undefined
  onDelete: 'deletes' | 'updates' | 'nothing'
  onUpdate: 'updates' | 'nothing'
}

export interface Trigger {
  name: string
  table: string
  timing: 'BEFORE' | 'AFTER'
  event: Event
  /** All that follows FOR EACH ROW. */
  body: string
}

export interface InstalledTrigger extends Trigger {
  /** Changes when it is made anew. */
  created: string
  /** The account that it runs as. SQLite has none. */
  definer?: { name: string; state: 'sound' | 'lost' | 'unknown' } | undefined
}

export type Right = 'SELECT' | 'INSERT' | 'CREATE' | 'DROP' | 'TRIGGER'

export interface Account {
  /** As SQL spells it. SQLite has none. */
  name: string | undefined
  /** With no table, on the whole database. */
  may(right: Right, table?: string): boolean
  /** The same, for a trigger that runs as this account. */
  mayAsDefiner(right: Right, table: string): boolean
  mayNameDefiner: boolean
  /** Why the server lets it make no trigger, whatever its rights on a table. */
  barred: string | undefined
}

export interface Schema {
  account: Account
  /** By the database's own rule for the case of names. */
  table(name: string): Table | undefined
  /** Only those whose actions fire no trigger. */
  foreignKeys: ForeignKey[]
  triggers: InstalledTrigger[]
  /** SQLite outside WAL mode. */
  readersBlockWriters: boolean
  /** MySQL with GTIDs fails a statement that writes to one table with transactions and one without. */
  refusesMixedEngines: boolean
}
