// `npm start` runs this. `npm start -- --stay` keeps it running, with traffic for the status page.
import { randomInt } from 'node:crypto'
import { once } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import { Message } from 'craftbus'
import { addCosmetics } from './backend.ts'
import { openDatabase, TABLE } from './database.ts'
import { joinByLink } from './linked.ts'
import {
  joinServer,
  location,
  outboxSql,
  ports,
  relayCounted,
  startRelay,
  startServer,
  tokens,
  until,
  aliceUuid as uuid,
} from './stage.ts'

const db = await openDatabase(location)
await db.shell(outboxSql())
const hub = await addCosmetics(startServer('hub'), 'hub', db)
const survival = await addCosmetics(startServer('survival'), 'survival', db)
const creative = await addCosmetics(startServer('creative'), 'creative', db)
const killRelay = await startRelay()
const url = `ws://127.0.0.1:${ports.get('link')}`
const store = await joinByLink(url, tokens.store, 'store', db)
const grant = (uuid: string, cosmetic: string): Promise<unknown> =>
  store.selections.update(uuid, () => db.write(uuid, cosmetic))
await grant(uuid, 'nothing')

const gameId = `game-${randomInt(1000, 10_000)}`
const game = await joinByLink(url, tokens.fleet, gameId, db)
await until('the store sees the new server', () => store.bus.members().includes(gameId))
console.log(
  `A new server, ${gameId}, links with its fleet's token, and no config entry. It sees Alice wearing: ${await game.selections.get(uuid)}.`,
)

await killRelay()
await grant(uuid, 'crown')
console.log('The relay is killed. Meanwhile the store grants Alice a crown, and can tell nobody.')
const gap = once(game.bus, 'gap')
await startRelay()
const [{ reason }] = await gap
await until('the new server re-reads', () => game.selections.peek(uuid)?.value === 'crown')
console.log(`The relay is back. ${gameId} gets a gap (${reason}), and re-reads: ${game.selections.peek(uuid)?.value}.`)
await until('the store is back', () => store.bus.connected)

const alice = await joinServer('Alice', 'hub')
const bob = await joinServer('Bob', 'survival')
console.log(
  `Three more servers use their players' connections. Alice is on hub, Bob is on survival, and creative is empty. Survival sees Alice wearing: ${await survival.get(uuid)}.`,
)

alice.write('chat_command', { command: 'wear halo' })
await until('survival re-reads', () => survival.peek(uuid)?.value === 'halo')
console.log(
  `Alice types /wear halo. Hub saves and publishes her UUID, and survival re-reads: ${survival.peek(uuid)?.value}.`,
)

await until('the relay skips creative', () => relayCounted('creative', 'no-player'))
const visit = await joinServer('Alice', 'creative')
await until('creative loads on join', () => creative.peek(uuid) !== undefined)
console.log(
  `The relay skipped creative, which had no player. Alice joins it, and it loads: ${creative.peek(uuid)?.value}.`,
)

const forge = (): void => {
  bob.write('custom_payload', {
    channel: 'myplugin:sync',
    data: new Message('selection-changed', 'hub', uuid).encode(),
  })
}
forge()
await until('the relay drops the forgery', () => relayCounted('survival', 'from-client'))
console.log("Bob's client forges a bus message. The relay drops it.")

await grant(uuid, 'wings')
const held = (): unknown[] => [hub, survival, creative, game.selections].map((cache) => cache.peek(uuid)?.value)
const allMatch = async (): Promise<boolean> => {
  const saved = (await db.readAll([uuid])).get(uuid)
  return held().every((value) => value === saved)
}
await until('every cache matches the database', allMatch)
console.log(
  `The store grants Alice wings from outside the game. Hub, survival, creative and ${gameId} hold: ${held().join(', ')}.`,
)

await db.shell(outboxSql('--table', TABLE, '--key', 'uuid', '--type', 'selection-changed'))
await db.shell(`UPDATE ${TABLE} SET cosmetic = 'cape' WHERE uuid = '${uuid}'`)
await until('the outbox reaches every cache', allMatch)
console.log(
  `An admin adds the outbox's triggers and runs a plain SQL UPDATE, with no publish. They hold: ${held().join(', ')}.`,
)
console.log(`Every cache matches the database (${process.env.DATABASE_URL ? 'MySQL or MariaDB' : 'SQLite'}).`)

if (process.argv.includes('--stay')) {
  for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit())
  visit.end()
  console.log(
    `\nStatus page: http://127.0.0.1:${ports.get('link')}/\nAdmin token for this run: ${tokens.admin}\nPress Ctrl+C to stop.`,
  )
  for (let turn = 0; ; turn++) {
    const cosmetic = ['halo', 'wings', 'crown'][turn % 3] as string
    if (Math.random() < 0.05) forge()
    else if (Math.random() < 0.2) await grant(bob.uuid, cosmetic)
    else (turn % 2 ? alice : bob).write('chat_command', { command: `wear ${cosmetic}` })
    await sleep(Math.random() * (300 + 200 * Math.sin(Date.now() / 6000)))
  }
}
await db.close()
process.exit()
