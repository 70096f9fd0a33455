// One member: a game server with real players, or a linked service.
import { once } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import { MessageBus, relayLink, SyncedCache } from 'craftbus'
import { playerTransport } from 'craftbus/minecraft'
import minecraftData from 'minecraft-data'
import mc from 'minecraft-protocol'
import { CHANNEL, serve } from './measure.ts'
import { KEYS, versionsTable } from './versions-table.ts'

const VERSION = '1.21.4'
/** The same clock in every process of this machine. */
const now = () => Number(process.hrtime.bigint()) / 1e6
const seen = []
let server
let cache
let table

serve({
  async listen() {
    server = mc.createServer({ host: '127.0.0.1', port: '0', version: VERSION, 'online-mode': false })
    server.on('playerJoin', (client) => client.write('login', minecraftData(VERSION).loginPacket))
    await once(server, 'listening')
    return server.socketServer.address().port
  },
  async start(name, port, databaseUrl, players) {
    for (let i = 0; server && i < players; i++) {
      await once(mc.createClient({ host: '127.0.0.1', port, version: VERSION, username: `Player${i}` }), 'login')
    }
    const transport = server ? playerTransport(server) : relayLink(`ws://127.0.0.1:${port}`, { token: name })
    const bus = new MessageBus(transport, CHANNEL, name)
    await bus.register()
    table = versionsTable(databaseUrl)
    cache = new SyncedCache(bus, { type: 'changed', load: table.read, maxAge: 0 })
    await Promise.all(KEYS.map((key) => cache.get(key)))
    cache.on('change', ({ key, value }) => seen.push({ key, version: value, at: now() }))
  },
  async write(keys, count, perSecond) {
    const commits = []
    const updates = []
    const started = now()
    for (let version = 1; version <= count; version++) {
      await sleep(Math.max(0, started + (version * 1000) / perSecond - now()))
      const key = keys[Math.floor(Math.random() * keys.length)]
      updates.push(
        cache.update(key, () => table.write(key, version).then(() => commits.push({ key, version, at: now() }))),
      )
    }
    await Promise.all(updates)
    return commits
  },
  seen: () => seen,
})
