// A link client behind the commands that test/interop/java/Member.java also takes, so that one test drives either.
import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { MessageBus, relayLink, SyncedCache } from '../../src/index.ts'
import { CHANNEL, recorder } from './basics.ts'

const RESPONDERS = {
  echo: ({ origin, payload }) => `${origin}:${payload}`,
  large: () => 'x'.repeat(30_000),
  throw: () => {
    throw new Error('no such player')
  },
}

/** The caches' database is a folder, which both processes can read. */
export const rowFile = (folder, key) => join(folder, Buffer.from(key).toString('hex'))

/** `ca` is a PEM file. `call` resolves with JSON, or rejects with an error that has the client's `code`. */
export async function typeScriptMember({ urls, token, id, track = true, ca = undefined }) {
  const logger = recorder()
  const events = []
  const link = relayLink(urls, { token, ...(ca && { tls: { ca: readFileSync(ca) } }) })
  const bus = new MessageBus(link, CHANNEL, id, { logger, track })
  bus.subscribe('t', ({ origin, payload }) => events.push(`t from ${origin}: ${payload}`))
  bus.on('ready', () => events.push('ready'))
  bus.on('join', ({ serverId }) => events.push(`join ${serverId}`))
  bus.on('leave', ({ serverId }) => events.push(`leave ${serverId}`))
  bus.on('gap', ({ reason, origin, type }) =>
    events.push(
      `gap ${reason}${origin === undefined ? '' : ` from ${origin}`}${type === undefined ? '' : ` of ${type}`}`,
    ),
  )
  const responders = new Map()
  let cache
  let rows
  const commands = {
    register: () => bus.register(),
    unregister: () => {
      cache?.close()
      return bus.unregister()
    },
    connected: () => bus.connected,
    members: () => bus.members(),
    publish: (type, payload) => bus.publish(type, payload),
    send: (to, type, payload) => bus.send(to, type, payload),
    request: (to, type, payload, timeout = 60_000) => bus.request(to, type, payload, { timeout }),
    requestAll: async (type, payload, timeout = 60_000) => {
      const { replies, missing } = await bus.requestAll(type, payload, { timeout })
      return { replies: Object.fromEntries(replies), missing }
    },
    respond: (type, how) => void responders.set(type, bus.respond(type, RESPONDERS[how])),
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
  }
  return { id, events, logs: logger.lines, call: async (name, ...args) => (await commands[name](...args)) ?? null }
}
