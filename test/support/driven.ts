// A link client behind the commands that test/interop/java/Member.java also takes, so that one test drives either.
import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { MessageBus, PlayerDirectory, relayLink, SyncedCache } from '../../src/index.ts'
import { recorder } from './recorder.ts'

const RESPONDERS = {
  echo: ({ origin, payload }) => `${origin}:${payload}`,
  record: ({ payload }, events) => void events.push(`ran ${payload}`),
  large: () => 'x'.repeat(30_000),
  throw: () => {
    throw new Error('no such player')
  },
}

/** What came from one origin, which publishes the numbers from 0. */
class Tally {
  readonly #seen = new Set()
  readonly #counts = { received: 0, repeats: 0, outOfOrder: 0 }
  #end = 0

  add(number) {
    this.#counts.received++
    if (this.#seen.has(number)) this.#counts.repeats++
    else if (number < this.#end) this.#counts.outOfOrder++
    this.#seen.add(number)
    this.#end = Math.max(this.#end, number + 1)
  }

  /** `missing` counts only below the highest number heard. */
  report() {
    return { ...this.#counts, missing: this.#end - this.#seen.size }
  }
}

/** The caches' database is a folder, which both processes can read. */
export const rowFile = (folder, key) => join(folder, Buffer.from(key).toString('hex'))

/** `ca` is a PEM file. `call` resolves with JSON, or rejects with an error that has the client's `code`. */
export async function typeScriptMember({ urls, token, id, channel = 'myplugin:sync', track = true, ca = undefined }) {
  const logger = recorder()
  const events = []
  const link = relayLink(urls, { token, ...(ca && { tls: { ca: readFileSync(ca) } }) })
  const bus = new MessageBus(link, channel, id, { logger, track })
  bus.subscribe('t', ({ origin, payload }) => events.push(`t from ${origin}: ${payload}`))
  bus.on('ready', () => events.push('ready'))
  bus.on('join', ({ serverId }) => events.push(`join ${serverId}`))
  bus.on('leave', ({ serverId }) => events.push(`leave ${serverId}`))
  bus.on('gap', ({ reason, origin, type }) =>
    events.push(
      `gap ${reason}${origin === undefined ? '' : ` from ${origin}`}${type === undefined ? '' : ` of ${type}`}`,
    ),
  )
  const tallies = new Map()
  bus.subscribe('n', ({ origin, payload }) => {
    if (!tallies.has(origin)) tallies.set(origin, new Tally())
    tallies.get(origin).add(Number(payload))
  })
  const responders = new Map()
  let cache
  let rows
  let players
  const quits = new Map()
  const commands = {
    register: () => bus.register(),
    unregister: () => {
      cache?.close()
      players?.close()
      return bus.unregister()
    },
    connected: () => bus.connected,
    members: () => bus.members(),
    publish: (type, payload) => bus.publish(type, payload),
    /** Publishes numbers in one loop, padded with zeros, until one is refused. Returns how many were taken. */
    publishMany: (type, first, count, width = 0) => {
      let taken = 0
      while (taken < count && bus.publish(type, String(first + taken).padStart(width, '0'))) taken++
      return taken
    },
    /** Its gaps, and by origin, what it has heard as type "n". */
    tally: () => ({
      gaps: events.filter((event) => event.startsWith('gap ')).length,
      from: Object.fromEntries([...tallies].map(([origin, tally]) => [origin, tally.report()])),
    }),
    send: (to, type, payload) => bus.send(to, type, payload),
    request: (to, type, payload, timeout = 60_000) => bus.request(to, type, payload, { timeout }),
    requestAll: async (type, payload, timeout = 60_000) => {
      const { replies, missing } = await bus.requestAll(type, payload, { timeout })
      return { replies: Object.fromEntries(replies), missing }
    },
    respond: (type, how) =>
      void responders.set(
        type,
        bus.respond(type, (request) => RESPONDERS[how](request, events)),
      ),
    stopResponding: (type) => responders.get(type)(),
    subscribeAndThrow: (type) => void bus.subscribe(type, RESPONDERS.throw),
    cache: (folder) => {
      rows = folder
      cache = new SyncedCache(bus, {
        type: 'changed',
        load: (key) => readFileSync(rowFile(rows, key), 'utf8'),
        maxAge: 0,
      })
    },
    pin: (key) => void cache.pin(key),
    peek: (key) => cache.peek(key),
    update: (key, value) => cache.update(key, () => writeFileSync(rowFile(rows, key), value)),
    announceAll: () => cache.announceAll(),
    directory: () => {
      players = new PlayerDirectory(bus)
      for (const [event, verb] of Object.entries({ join: 'joins', move: 'moves to', leave: 'leaves' }))
        players.on(event, ({ name, serverId }) => events.push(`${name} ${verb} ${serverId}`))
    },
    addPlayers: (...names) => {
      for (const name of names) quits.set(name, players.add({ uuid: `uuid-of-${name}`, name }))
    },
    removePlayer: (name) => quits.get(name)(),
    setData: (data) => {
      for (const name of quits.keys()) players.setData(`uuid-of-${name}`, data)
    },
    players: () => players.list(),
    askPlayer: (player, type, payload, timeout = 60_000) => players.request(player, type, payload, { timeout }),
    closeDirectory: () => players.close(),
  }
  return { id, events, logs: logger.lines, call: async (name, ...args) => (await commands[name](...args)) ?? null }
}
