// For lease-world.ts: players buy coins and pay each other. The coins that are stored or in the post are always those bought.
import { ignore, PLAYERS } from './lease-world.ts'

/** It cannot be copied, so a save reads it as it is by then. */
class Wallet {}

export function coinGame({ script, pick, database, visits, faults, move, anyServer }) {
  const stored = new Map(PLAYERS.map((player) => [player, { coins: 0, orders: [] }]))
  const [shape, hasSource] = [pick([Object, Wallet]), script() < 0.4]
  const counts = { purchases: 0, payments: 0, edits: 0 }
  const confirmed = []
  const sumOf = (where) => Number(database.run(`SELECT TOTAL(payload) FROM craftbus_mail WHERE ${where}`)[0][0])

  function audit() {
    const [held, inThePost, bought] = [
      [...stored.values()].reduce((sum, { coins }) => sum + coins, 0),
      sumOf('done_at IS NULL'),
      sumOf("id LIKE 'order%'"),
    ]
    if (held + inThePost !== bought) faults.push(`${held} coins are stored and ${inThePost} in the post, of ${bought}`)
  }

  /** A store repeats its webhook, by either way. */
  function buy(player) {
    const [id, coins] = [`order${counts.purchases++}`, pick(['50', '500'])]
    const insert = "INSERT INTO craftbus_mail (name, `key`, id, payload) VALUES ('items', ?, ?, ?)"
    for (let calls = pick([1, 2]); calls > 0; calls--) {
      if (script() < 0.5) database.run(insert, [player.toUpperCase(), id, coins])
      else
        anyServer()
          .leases.post(player, coins, { id })
          .then(() => confirmed.push(id), ignore)
    }
  }

  async function editOffline(player) {
    const { lease: before, server, since } = visits.get(player) ?? {}
    const lease = await anyServer().leases.tryAcquire(player)
    if (!lease) return
    counts.edits++
    const wasTaken = before && visits.get(player)?.lease === before && before.token + 1 === lease.token && before.held
    if (wasTaken && since > server.diedOrFrozeUntil) faults.push(`tryAcquire took ${player} from a living server`)
    await lease.release()
  }

  return {
    load: (_, player) => Object.assign(new shape(), structuredClone(stored.get(player))),
    save(transaction, player, value) {
      const saved = structuredClone({ ...value })
      transaction.onCommit(() => stored.set(player, saved))
    },
    hold(lease, server) {
      if (hasSource) lease.source(() => Promise.resolve(server.stalled).then(() => lease.value))
      lease.receive(({ id, payload }) => {
        if (!lease.held) faults.push(`${lease.key} got a letter after the final snapshot`)
        if (!id.startsWith('order') && script() < 0.1) return false
        lease.value.coins += Number(payload)
        if (id.startsWith('order')) lease.value.orders.push(id)
      })
    },
    play({ lease }) {
      const coins = Math.min(lease.value.coins, pick([1, 7, 30]))
      lease.post(pick(PLAYERS), String(coins))
      lease.value.coins -= coins
      counts.payments++
      if (script() < 0.7) void lease.save()
    },
    step() {
      audit()
      if (script() < 0.2) buy(pick(PLAYERS))
      if (script() < 0.05) editOffline(pick(PLAYERS)).catch(ignore)
    },
    async finish(advance) {
      for (const player of PLAYERS) move(player, undefined)
      await advance(60_000)
      for (const player of PLAYERS) move(player, anyServer())
      await advance(90_000)
    },
    judge() {
      audit()
      if (sumOf('done_at IS NULL') > 0) faults.push('Coins are still in the post, though everyone has joined')
      const orders = "SELECT id FROM craftbus_mail WHERE id LIKE 'order%' AND lease_key = ? ORDER BY seq"
      for (const [player, { orders: got }] of stored)
        if (got.join() !== database.run(orders, [player]).join())
          faults.push(`${player} did not get each purchase once and in order`)
      const all = [...stored.values()].flatMap(({ orders: got }) => got)
      for (const id of confirmed) if (!all.includes(id)) faults.push(`${id} was confirmed, and never arrived`)
      return counts
    },
  }
}
