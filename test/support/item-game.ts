// For lease-world.ts: players collect items. Only the last to load may save, no save is undone, and a living server loses nothing.
import { ignore, PLAYERS } from './lease-world.ts'

export function itemGame({ script, faults }) {
  /** By player: the items that are committed, and how often their data was loaded. */
  const [stored, loads] = [[], 0].map((empty) => new Map(PLAYERS.map((player) => [player, empty])))
  const collected = []
  /** The loads whose final save has committed. */
  const finished = new Set()
  return {
    load(transaction, player) {
      const load = loads.get(player) + 1
      transaction.onCommit(() => loads.set(player, load))
      return { load, items: stored.get(player) }
    },
    save: (transaction, player, { load, items, final }) =>
      transaction.onCommit(() => {
        if (load !== loads.get(player)) faults.push(`${player} was saved, though another had loaded them since`)
        if (stored.get(player).some((item) => !items.includes(item))) faults.push(`A save of ${player} was undone`)
        stored.set(player, items)
        if (final) finished.add(`${player} ${load}`)
      }),
    hold(lease, server) {
      lease.source(async ({ final }) => {
        await server.stalled
        return { ...lease.value, final }
      })
      lease.on('end', ({ reason }) => {
        const isSaved = finished.has(`${lease.key} ${lease.value.load}`)
        if (reason !== 'unknown' && isSaved === (reason === 'lost'))
          faults.push(
            `The lease of ${lease.key} ended as ${reason}, and its final save ${isSaved ? 'had' : 'had not'} landed`,
          )
      })
    },
    play(visit) {
      const { lease, player } = visit
      const item = collected.push(visit) - 1
      lease.value = { ...lease.value, items: [...lease.value.items, item] }
      if (script() > 0.3) return
      const check = () =>
        stored.get(player).includes(item) || faults.push(`A save of ${player} was confirmed, and is not there`)
      lease.save().then(check, ignore)
    },
    judge() {
      for (const [item, { player, server, since }] of collected.entries())
        if (!stored.get(player).includes(item) && since > server.diedOrFrozeUntil)
          faults.push(`${player} lost an item on ${server.id}, which had neither died nor frozen`)
      return { items: collected.length }
    },
  }
}
