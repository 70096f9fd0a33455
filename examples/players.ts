// The part to copy for players: /msg across servers, and items that follow a player through a switch.
import { type Lease, Leases, type MessageBus, PlayerDirectory } from 'craftbus'
import { listPlayers } from 'craftbus/minecraft'
import Sqlite from 'libsql'
import type { Client, Server } from 'minecraft-protocol'

export function tell(player: Client, text: string): void {
  player.write('system_chat', { content: { type: 'string', value: text }, isActionBar: false })
}

export function onCommand(player: Client, pattern: RegExp, run: (...words: string[]) => void): void {
  player.on('chat_command', ({ command }: { command: string }) => {
    const match = pattern.exec(command)
    if (match) run(...match.slice(1))
  })
}

/** The lease is let go when the player quits. */
export async function leaseForVisit<Value>(
  leases: Leases<Value, Sqlite.Database>,
  player: Client,
): Promise<Lease<Value>> {
  const quit = new AbortController()
  player.on('end', () => quit.abort())
  const lease = await leases.acquire(player.uuid, { signal: quit.signal })
  player.on('end', () => lease.release().catch(console.error))
  lease.on('end', ({ reason }) => reason === 'lost' && player.end('Another server has your data'))
  return lease
}

export function addMessages(server: Server, bus: MessageBus): PlayerDirectory {
  const players = new PlayerDirectory(bus)
  listPlayers(server, players)
  bus.subscribe('msg', ({ payload }) => {
    const { from, to, text } = JSON.parse(payload)
    const receiver = Object.values(server.clients).find(({ uuid }) => uuid === to)
    if (receiver) tell(receiver, `${from}: ${text}`)
  })
  server.on('playerJoin', (player) =>
    onCommand(player, /^msg (\S+) (.+)$/, (name, text) => {
      const payload = JSON.stringify({ from: player.username, to: players.find(name)?.uuid, text })
      if (!players.send(name, 'msg', payload)) tell(player, `${name} is offline`)
    }),
  )
  return players
}

export function addItems(server: Server, bus: MessageBus, file: string): void {
  const database = new Sqlite(file)
  database.exec('CREATE TABLE IF NOT EXISTS inventories (uuid TEXT PRIMARY KEY, items TEXT)')
  const inventories = new Leases(bus, database, {
    name: 'inventory',
    load: (transaction, uuid): string[] => {
      const [items = '[]'] = transaction.prepare('SELECT items FROM inventories WHERE uuid = ?').pluck().all(uuid)
      return JSON.parse(String(items))
    },
    save: (transaction, uuid, items) =>
      transaction.prepare('REPLACE INTO inventories VALUES (?, ?)').run(uuid, JSON.stringify(items)),
  })

  async function play(player: Client): Promise<void> {
    const lease = await leaseForVisit(inventories, player)
    const show = (): void => tell(player, `You have: ${lease.value.join(', ') || 'nothing'}`)
    onCommand(player, /^take (\w{1,32})$/, (item) => {
      if (lease.held) lease.value.push(item)
      show()
    })
    show()
  }
  server.on('playerJoin', (player) => play(player).catch(() => player.end('Your items could not be loaded')))
}
