// `npm start` runs this. `npm start -- --stay` keeps it running, with traffic for the status page.
import { randomInt } from 'node:crypto'
import { once } from 'node:events'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { Message, MessageBus, type PlayerDirectory, relayLink } from 'craftbus'
import Sqlite from 'libsql'
import { addCosmetics } from './backend.ts'
import { openDatabase, TABLE } from './database.ts'
import { joinByLink } from './linked.ts'
import { addItems, addMessages } from './players.ts'
import {
  folder,
  installOutbox,
  joinServer,
  location,
  ports,
  relayCounted,
  startLinkedServer,
  startRelay,
  startServer,
  tokens,
  until,
  aliceUuid as uuid,
} from './stage.ts'
import { addWallets } from './wallets.ts'

const db = await openDatabase(location)
installOutbox()
const hub = await addCosmetics(startServer('hub'), 'hub', db)
const survival = await addCosmetics(startServer('survival'), 'survival', db)
const creative = await addCosmetics(startServer('creative'), 'creative', db)
let endRelay = await startRelay()
const url = `ws://127.0.0.1:${ports.get('link')}`
const store = await joinByLink(url, tokens.store, 'store', db)
const grant = (uuid: string, cosmetic: string): Promise<unknown> =>
  store.selections.update(uuid, () => db.write(uuid, cosmetic))
let announced = false
store.bus.subscribe('selection-changed', () => (announced = true))
await grant(uuid, 'nothing')
// The outbox announces every write too. This one must be over before the re-reads below are counted.
await until('the outbox announces the first row', () => announced)

const gameId = `game-${randomInt(1000, 10_000)}`
const cost = { gaps: 0, reads: 0 }
const game = await joinByLink(url, tokens.fleet, gameId, {
  ...db,
  readAll: (uuids) => {
    cost.reads++
    return db.readAll(uuids)
  },
})
game.bus.on('gap', () => cost.gaps++)
await until('the store sees the new server', () => store.bus.members().includes(gameId))
console.log(
  `A new server, ${gameId}, links with its fleet's token, and no config entry. It sees Alice wearing: ${await game.selections.get(uuid)}.`,
)

const chat: string[] = []
game.bus.subscribe('chat', ({ payload }) => chat.push(payload))
store.bus.respond('ping', () => '')
const readsBefore = cost.reads
await endRelay('SIGTERM')
await until('the store loses its link', () => !store.bus.connected)
store.bus.publish('chat', 'Hats are half price')
console.log('The relay is stopped. Meanwhile the store publishes a chat line.')
endRelay = await startRelay()
await until('the chat line arrives', () => chat.length > 0)
// After one round trip, the new server knows that it has caught up.
await game.bus.request('store', 'ping', '')
const freshness = game.selections.peek(uuid)?.stale ? 'stale' : 'still fresh'
console.log(
  `The relay is back, and ${gameId} hears "${chat.join()}", with ${cost.gaps} gaps and ${cost.reads - readsBefore} re-reads. Its cache is ${freshness}.`,
)

await endRelay('SIGKILL')
await grant(uuid, 'crown')
console.log('The relay is killed, so it saves no state. Meanwhile the store grants Alice a crown.')
const gap = once(game.bus, 'gap')
await startRelay()
const [{ reason }] = await gap
await until('the new server re-reads', () => game.selections.peek(uuid)?.value === 'crown')
console.log(`The relay is back. ${gameId} gets a gap (${reason}), and re-reads: ${game.selections.peek(uuid)?.value}.`)
await until('the store is back', () => store.bus.connected)

async function startGame(id: string): Promise<PlayerDirectory> {
  const server = await startLinkedServer(id)
  const bus = new MessageBus(relayLink(url, { token: tokens.fleet }), 'myplugin:sync', id)
  addItems(server, bus, join(folder, 'inventories.sqlite'))
  await bus.register()
  const players = addMessages(server, bus)
  addWallets(server, bus, players, join(folder, 'wallets.sqlite'))
  return players
}
const [lobby] = [await startGame('game-lobby'), await startGame('game-arena')]
const [carol, dave] = [await joinServer('Carol', 'game-lobby'), await joinServer('Dave', 'game-arena')]
await until('both have loaded', () => lobby.count() === 2 && carol.chat.length > 0 && dave.chat.length > 0)
carol.write('chat_command', { command: 'msg dave Coming over' })
await until('Dave is told', () => dave.chat.length > 1)
console.log(
  `Carol types /msg dave on game-lobby. The directory finds him on ${lobby.find('dave')?.serverId}, where he reads "${dave.chat[1]}".`,
)

carol.write('chat_command', { command: 'take sword' })
await until('Carol has the sword', () => carol.chat.length > 1)
const switched = await joinServer('Carol', 'game-arena')
await until('the arena has her items', () => switched.chat.length > 0)
carol.end()
console.log(
  `She takes a sword, and joins game-arena before game-lobby has saved or seen her quit. There she reads "${switched.chat[0]}".`,
)

const sell = new Sqlite(join(folder, 'wallets.sqlite'), { timeout: 5000 }).prepare(
  "INSERT INTO craftbus_mail (name, `key`, id, payload) VALUES ('wallet', ?, 'order-123', '500')",
)
for (const _ of ['the webhook', 'its repeat']) sell.run(uuid)
const buyer = await joinServer('Alice', 'game-lobby')
const aboutCoins = ({ chat }: { chat: string[] }): string[] => chat.filter((line) => line.includes('coins'))
await until('Alice has her coins', () => aboutCoins(buyer).length > 0)
console.log(
  `The store sells Alice coins while she is offline, with one INSERT, and repeats it. She joins, and reads "${aboutCoins(buyer)}".`,
)

buyer.write('chat_command', { command: 'pay dave 120' })
await until('Dave is paid', () => aboutCoins(dave).length > 0 && aboutCoins(buyer).length > 1)
buyer.end()
console.log(
  `She types /pay dave 120 on game-lobby, and reads "${aboutCoins(buyer)[1]}". On game-arena he reads "${aboutCoins(dave)}".`,
)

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

await db.run(`UPDATE ${TABLE} SET cosmetic = 'cape' WHERE uuid = '${uuid}'`)
await until('the outbox reaches every cache', allMatch)
console.log(`An admin runs a plain SQL UPDATE, and the outbox announces it. They hold: ${held().join(', ')}.`)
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
