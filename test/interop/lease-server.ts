// A game server with leases, in a process of its own. Its arguments are a relay, a token, an id and a database.
// The leases called `plain` keep items in `items`. For the others, every load and save adds a row to `history`, and a player's
// data is a word that names the load, and then their items.
import { randomUUID } from 'node:crypto'
import { createPool } from 'mysql2/promise'
import { deferred, pause } from '../../src/base/timing.ts'
import { Leases, MessageBus, relayLink } from '../../src/index.ts'
import { answerCalls } from './answer-calls.ts'

const [url, token, id, uri] = process.argv.slice(2)
const bus = new MessageBus(relayLink(url, { token }), 'myplugin:sync', id)
const pool = createPool({ uri, connectionLimit: Number(process.env.POOL_SIZE ?? 3) })
const [inside, resumed, deleted] = [deferred(), deferred(), deferred()]
let deletes = 0
const record = (transaction, ...row) => transaction.query('INSERT INTO history (player, kind, data) VALUES (?)', [row])

async function load(transaction, player) {
  const sql = 'SELECT data FROM history WHERE player = ? ORDER BY id DESC LIMIT 1'
  const [[row]] = await transaction.query(sql, [player])
  const data = (row?.data ?? '').replace(/^\S*/, randomUUID())
  await record(transaction, player, 'load', data)
  return data
}

/** The item "stall" keeps its save inside the transaction until `resume`. */
async function save(transaction, player, data) {
  await record(transaction, player, 'save', data)
  if (!data.endsWith(' stall')) return
  inside.resolve()
  await resumed.promise
}

const loadItems = async (transaction, player) =>
  (await transaction.query('SELECT item FROM items WHERE id = ?', [player]))[0][0]?.item ?? ''

/** The item "slow" takes a second to save. "deadlock" is saved by a DELETE and an INSERT, once two saves are between them. */
async function saveItems(transaction, player, items) {
  if (items.endsWith(' slow')) await pause(1000)
  if (!items.endsWith(' deadlock')) return transaction.query('REPLACE INTO items VALUES (?, ?)', [player, items])
  await transaction.query('DELETE FROM items WHERE id = ?', [player])
  if (++deletes === 2) deleted.resolve()
  await deleted.promise
  await transaction.query('INSERT INTO items VALUES (?, ?)', [player, items])
}

const leases = {
  plain: new Leases(bus, pool, { name: 'plain', load: loadItems, save: saveItems }),
  patient: new Leases(bus, pool, { name: 'patient', load, save, takeOverAfter: 600_000 }),
  hasty: new Leases(bus, pool, { name: 'hasty', load, save, takeOverAfter: 300 }),
}
const visits = {}
const commands = {
  async acquire(visit, name, player) {
    visits[visit] = { stop: new AbortController(), ended: deferred() }
    const { stop, ended } = visits[visit]
    visits[visit].lease = await leases[name].acquire(player, { signal: stop.signal })
    visits[visit].lease.on('end', ({ reason }) => ended.resolve(reason.toUpperCase().replace('-', '_')))
  },
  give(visit, item) {
    if (!visits[visit].lease.held) return 'frozen'
    visits[visit].lease.value += ` ${item}`
  },
  items: (visit) => visits[visit].lease.value.trim(),
  save: (visit) => visits[visit].lease.save(),
  quit: (visit) => visits[visit].lease?.release() ?? visits[visit].stop.abort(),
  ended: (visit) => visits[visit].ended.promise,
  /** Java stalls its game thread, and so answers nothing meanwhile. */
  stall(ms) {
    const over = pause(Number(ms))
    for (const { lease } of Object.values(visits)) lease.source(() => over.then(() => lease.value))
    return over
  },
  close: () => leases.plain.close(),
  inside: () => inside.promise,
  resume: () => resumed.resolve(),
}

await bus.register()
console.log('ready')
answerCalls(commands)
