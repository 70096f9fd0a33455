// The part to copy for a store: the row is the purchase, and a message only says "look now". See docs/purchases.md.
import type { MessageBus } from 'craftbus'
import type { Client, Server } from 'minecraft-protocol'
import type { Connection, Pool, ResultSetHeader, RowDataPacket } from 'mysql2/promise'

export interface Purchase {
  id: string
  player: string
  item: string
}

/** Exactly once, as long as it writes only through `transaction`. It runs again after a failure. */
type Save = (transaction: Connection, purchase: Purchase) => Promise<unknown>
/** At most once, for what a database cannot roll back. A failure leaves the row `claimed`. */
type Give = (player: Client, purchase: Purchase) => unknown
export type Reward = { save: Save } | { give: Give }

const RETRY_MS = 2000
/** How long a transaction or a given reward is waited for. */
const LIMIT_MS = 10_000

function limited<T>(work: T): Promise<Awaited<T>> {
  let timer: NodeJS.Timeout
  const late = new Promise<never>((_, reject) => {
    timer = setTimeout(() => reject(new Error(`Not finished after ${LIMIT_MS} ms`)), LIMIT_MS)
  })
  return Promise.race([work, late]).finally(() => clearTimeout(timer))
}

/** Even for one statement: a claim that timed out must not take effect when the database gets to it. */
async function transact<T>(db: Pool, work: (transaction: Connection) => Promise<T>): Promise<T> {
  const transaction = await db.getConnection()
  try {
    const result = await limited(transaction.beginTransaction().then(() => work(transaction)))
    await limited(transaction.commit())
    transaction.release()
    return result
  } catch (error) {
    // This rolls back, and unlike ROLLBACK it cannot fail and leave the pool an open transaction.
    transaction.destroy()
    throw error
  }
}

/** The store's side. The table's trigger adds the outbox row, in the same transaction. */
export async function recordPurchase(db: Connection, { id, player, item }: Purchase): Promise<void> {
  const insert = 'INSERT INTO purchases (id, player, item) VALUES (?, ?, ?) ON DUPLICATE KEY UPDATE id = id'
  await limited(db.execute(insert, [id, player, item]))
}

/** The game server's side. Returns the function that stops it. Wait for that before you close the database. */
export function deliverPurchases(
  server: Server,
  bus: MessageBus,
  db: Pool,
  rewards: Map<string, Reward>,
  report: (problem: string, error: unknown) => void = console.error,
): () => Promise<void> {
  let retry: NodeJS.Timeout | undefined
  let stopped = false
  const sweeps = new Map<string, 'running' | 'again'>()
  const unfinished = new Set<Promise<void>>()
  const online = (): Client[] => (stopped ? [] : Object.values(server.clients).filter(({ state }) => state === 'play'))
  const find = (uuid: string): Client | undefined => online().find((player) => player.uuid === uuid)

  /** However many sweeps and servers try, only one finds the row still pending. */
  async function claim(on: Connection, id: string, state: 'claimed' | 'done'): Promise<boolean> {
    const [{ affectedRows }] = await on.execute<ResultSetHeader>(
      "UPDATE purchases SET state = ?, claimed_by = ?, claimed_at = UTC_TIMESTAMP() WHERE id = ? AND state = 'pending'",
      [state, bus.serverId, id],
    )
    return affectedRows === 1
  }

  function saveOnce(purchase: Purchase, save: Save): Promise<void> {
    return transact(db, async (transaction) => {
      if (await claim(transaction, purchase.id, 'done')) await save(transaction, purchase)
    })
  }

  async function giveOnce(purchase: Purchase, give: Give): Promise<void> {
    if (!(await transact(db, (transaction) => claim(transaction, purchase.id, 'claimed')))) return
    // If the player left meanwhile, or this stopped, the row goes back, and the trigger tells their next server.
    const player = find(purchase.player)
    if (player) await limited(give(player, purchase))
    const state = player ? 'done' : 'pending'
    const sql = "UPDATE purchases SET state = ? WHERE id = ? AND state = 'claimed' AND claimed_by = ?"
    await transact(db, (transaction) => transaction.execute(sql, [state, purchase.id, bus.serverId])).catch((error) =>
      failed(`Purchase ${purchase.id} should be marked ${state}`, error),
    )
  }

  async function deliver(purchase: Purchase): Promise<void> {
    const reward = rewards.get(purchase.item)
    if (!reward || !find(purchase.player)) return
    const attempt = 'save' in reward ? saveOnce(purchase, reward.save) : giveOnce(purchase, reward.give)
    const delivery = attempt.catch((error) => failed(`Purchase ${purchase.id} failed`, error))
    unfinished.add(delivery)
    await delivery
    unfinished.delete(delivery)
  }

  async function pending(uuids: string[]): Promise<Purchase[]> {
    try {
      const sql = "SELECT id, player, item FROM purchases WHERE state = 'pending' AND player IN (?)"
      if (uuids.length === 0) return []
      return (await transact(db, (transaction) => transaction.query<(Purchase & RowDataPacket)[]>(sql, [uuids])))[0]
    } catch (error) {
      failed('Reading purchases failed', error)
      return []
    }
  }

  /** One at a time for each player. An order of 200 lines is 200 messages, which must not each try all 200. */
  async function sweep(uuid: string): Promise<void> {
    if (sweeps.has(uuid)) return void sweeps.set(uuid, 'again')
    do {
      sweeps.set(uuid, 'running')
      for (const purchase of await pending([uuid])) await deliver(purchase)
    } while (sweeps.get(uuid) === 'again' && !stopped)
    sweeps.delete(uuid)
  }

  async function sweepAll(): Promise<void> {
    const purchases = await pending(online().map(({ uuid }) => uuid))
    for (const uuid of new Set(purchases.map(({ player }) => player))) void sweep(uuid)
  }

  /** The message that started this sweep will not come again. */
  function failed(problem: string, error: unknown): void {
    report(problem, error)
    if (stopped || retry) return
    retry = setTimeout(() => {
      retry = undefined
      void sweepAll()
    }, RETRY_MS)
  }

  const sweepOne = ({ uuid }: Client): void => void sweep(uuid)
  const unsubscribe = bus.subscribe('purchase', ({ payload }) => {
    if (find(payload)) void sweep(payload)
  })
  bus.on('ready', sweepAll).on('gap', sweepAll)
  server.on('playerJoin', sweepOne)
  void sweepAll()
  return async () => {
    stopped = true
    clearTimeout(retry)
    unsubscribe()
    bus.off('ready', sweepAll).off('gap', sweepAll)
    server.off('playerJoin', sweepOne)
    await Promise.all(unfinished)
  }
}
