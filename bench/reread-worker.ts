// Linked members in one process, each with a cache and a pool of database connections.
import { setTimeout as sleep } from 'node:timers/promises'
import { MessageBus, relayLink, SyncedCache } from 'craftbus'
import { CHANNEL, QUIET, serve, until } from './measure.ts'
import { keys, versionsTable } from './versions-table.ts'

/** Longer than the random wait, so that a second re-read would be counted. */
const AFTER_MS = 1500

const members = []
let held
let version

async function join(method, relayUrl, databaseUrl, name) {
  const bus = new MessageBus(relayLink(relayUrl, { token: 'fleet' }), CHANNEL, name, { logger: QUIET })
  await bus.register()
  const table = versionsTable(databaseUrl)
  const read = method === 'load' ? table.read : table.readMany
  const member = { span: {}, fresh: 0 }
  const timed = (wanted) => {
    member.span.from ??= performance.now()
    return read(wanted)
  }
  member.cache = new SyncedCache(bus, { type: 'changed', [method]: timed, maxAge: 0, maxEntries: held.length })
  await Promise.all(held.map((key) => member.cache.get(key)))
  member.cache.on('change', ({ value }) => {
    if (value === version && ++member.fresh === held.length) member.span.to = performance.now()
  })
  return member
}

serve({
  async join(method, relayUrl, databaseUrl, count, keysEach) {
    held = keys(keysEach)
    for (let id = 0; id < count; id++) members.push(await join(method, relayUrl, databaseUrl, `m${id}`))
  },
  expect(next) {
    version = next
    for (const member of members) Object.assign(member, { span: {}, fresh: 0 })
  },
  /** For each member: from its first load until its last key was fresh. */
  async fresh() {
    await until('every key to be fresh', () => members.every(({ span }) => span.to))
    return members.map(({ span }) => span)
  },
  async verify() {
    await sleep(AFTER_MS)
    for (const { cache } of members) {
      const wrong = held.find((key) => cache.peek(key)?.stale !== false || cache.peek(key).value !== version)
      if (wrong) throw new Error(`${wrong} is stale`)
    }
  },
})
