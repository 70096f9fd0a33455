// `npm start` runs this. `npm start -- --stay` keeps it running, with traffic for the status page.
import { once } from 'node:events'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { Message, MessageBus, type PlayerDirectory, relayLink } from 'craftbus'
import { playerTransport } from 'craftbus/minecraft'
import Sqlite from 'libsql'
import { openDatabase, TABLE } from './database.ts'
import { addHats, type Hats, openHats } from './hats.ts'
import { addItems, addMessages } from './players.ts'
import {
  folder,
  installOutbox,
  joinServer,
  location,
  logger,
  ports,
  relayCounted,
  scene,
  startBackend,
  startRelay,
  startServer,
  tokens,
  until,
  aliceUuid as uuid,
} from './stage.ts'
import { addWallets } from './wallets.ts'

const CHANNEL = 'myplugin:sync'
const db = await openDatabase(location)
await db.write(uuid, 'nothing')
installOutbox()
const legacyServer = startBackend('legacy')
let endRelay = await startRelay()

async function link(id: string, token: string): Promise<MessageBus> {
  const bus = new MessageBus(relayLink(`ws://127.0.0.1:${ports.get('link')}`, { token }), CHANNEL, id, { logger })
  await bus.register()
  return bus
}

async function startGame(id: string): Promise<{ bus: MessageBus; hats: Hats; players: PlayerDirectory }> {
  const [server, bus] = [await startServer(id), await link(id, tokens.fleet)]
  const players = addMessages(server, bus)
  addItems(server, bus, join(folder, 'inventories.sqlite'))
  addWallets(server, bus, players, join(folder, 'wallets.sqlite'))
  return { bus, hats: addHats(server, bus, db), players }
}

const [hub, survival] = [await startGame('hub'), await startGame('survival')]
const store = await link('store', tokens.store)
const storeHats = openHats(store, db)
const grant = (player: string, hat: string): Promise<unknown> => storeHats.update(player, () => db.write(player, hat))

/** Waits until the cache has it, with no `get` that would read the database itself. */
async function hatOn(hats: Hats, hat: string): Promise<string | undefined> {
  await until(`a cache has the ${hat}`, () => hats.peek(uuid)?.value === hat)
  return hats.peek(uuid)?.value
}

let alice = await joinServer('Alice', 'hub')
const bob = await joinServer('Bob', 'survival')
survival.hats.pin(uuid)
const database = process.env.DATABASE_URL ? 'MySQL or MariaDB' : 'SQLite'
console.log(`A relay, two game servers and a web store share ${database}. Alice is on hub, and Bob is on survival.`)

await scene('A change on one server shows on the others', async () => {
  await hatOn(survival.hats, 'nothing')
  alice.type('wear halo')
  return `Alice types /wear halo on hub, and survival now has: ${await hatOn(survival.hats, 'halo')}.`
})

await scene('So does a change from outside the game', async () => {
  await db.run(`UPDATE ${TABLE} SET cosmetic = 'cape' WHERE uuid = '${uuid}'`)
  const held = [await hatOn(hub.hats, 'cape'), await hatOn(survival.hats, 'cape')]
  return `An admin runs a plain SQL UPDATE, and hub and survival now have: ${held.join(', ')}.`
})

await scene('Players find each other', async () => {
  await until('hub knows of Bob', () => hub.players.find('bob') !== undefined)
  alice.type('msg bob Coming over')
  return `Alice types /msg bob, and on ${hub.players.find('bob')?.serverId} he reads "${await bob.reads(/Alice/)}".`
})

await scene('Items follow a player', async () => {
  await alice.reads(/nothing/)
  alice.type('take sword')
  await alice.reads(/sword/)
  const switched = await joinServer('Alice', 'survival')
  const line = await switched.reads(/You have/)
  for (const connection of [alice, switched]) connection.end()
  return `Alice takes a sword, and joins survival before hub has saved. There she reads "${line}".`
})

await scene('A purchase arrives once', async () => {
  await until('Alice is offline', () => [hub, survival].every(({ players }) => !players.find('alice')))
  const sell = new Sqlite(join(folder, 'wallets.sqlite'), { timeout: 5000 }).prepare(
    "INSERT INTO craftbus_mail (name, `key`, id, payload) VALUES ('wallet', ?, 'order-123', '500')",
  )
  for (const _ of ['the webhook', 'its repeat']) sell.run(uuid)
  alice = await joinServer('Alice', 'hub')
  return `The store sends offline Alice one order twice. She joins, and reads "${await alice.reads(/coins/)}".`
})

await scene('A payment crosses servers', async () => {
  alice.type('pay bob 120')
  return `Alice reads "${await alice.reads(/You pay/)}", and Bob reads "${await bob.reads(/coins/)}".`
})

await scene('A restart of the relay loses nothing', async () => {
  const heard = { lines: [] as string[], gaps: 0 }
  survival.bus.subscribe('chat', ({ payload }) => heard.lines.push(payload))
  survival.bus.on('gap', () => heard.gaps++)
  await endRelay('SIGTERM')
  await until('the store loses its link', () => !store.connected)
  store.publish('chat', 'Hats are half price')
  endRelay = await startRelay()
  await until('the line arrives', () => heard.lines.length > 0)
  return `The store publishes while the relay is down, and survival hears "${heard.lines}" with ${heard.gaps} gaps.`
})

await scene('After a crash of the relay, servers read again', async () => {
  await endRelay('SIGKILL')
  await grant(uuid, 'crown')
  const gap = once(survival.bus, 'gap')
  await startRelay()
  await gap
  return `The store grants a crown meanwhile. Survival is told of a gap, and has: ${await hatOn(survival.hats, 'crown')}.`
})

const legacy = new MessageBus(playerTransport(legacyServer), CHANNEL, 'legacy', { logger })
const legacyHats = addHats(legacyServer, legacy, db)
await legacy.register()
const carol = await joinServer('Carol', 'legacy')
const forge = (): void =>
  carol.write('custom_payload', { channel: CHANNEL, data: new Message('selection-changed', 'hub', uuid).encode() })

await scene('A server that sends as StoneLib does, through its players, joins in', async () => {
  legacyHats.pin(uuid)
  await hatOn(legacyHats, 'crown')
  forge()
  await until('the relay drops the forgery', () => relayCounted('legacy', 'from-client'))
  await grant(uuid, 'wings')
  return `The relay drops a player's forgery. The store grants wings, and that server has: ${await hatOn(legacyHats, 'wings')}.`
})

if (process.argv.includes('--stay')) {
  for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit())
  console.log(
    `\nStatus page: http://127.0.0.1:${ports.get('link')}/\nAdmin token for this run: ${tokens.admin}\nPress Ctrl+C to stop.`,
  )
  for (let turn = 0; ; turn++) {
    const hat = ['halo', 'wings', 'crown'][turn % 3] as string
    if (Math.random() < 0.05) forge()
    else if (Math.random() < 0.2) await grant(bob.uuid, hat)
    else (turn % 2 ? alice : bob).type(`wear ${hat}`)
    await sleep(Math.random() * (300 + 200 * Math.sin(Date.now() / 6000)))
  }
}
await db.close()
process.exit()
