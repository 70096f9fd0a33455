// The part to copy for coins: a store's purchases and /pay arrive by mail, exactly once.
import { Leases, type MessageBus, type PlayerDirectory } from 'craftbus'
import Sqlite from 'libsql'
import type { Client, Server } from 'minecraft-protocol'
import { leaseForVisit, onCommand, tell } from './players.ts'

export function addWallets(server: Server, bus: MessageBus, players: PlayerDirectory, file: string): void {
  const database = new Sqlite(file)
  database.exec('CREATE TABLE IF NOT EXISTS wallets (uuid TEXT PRIMARY KEY, coins INTEGER)')
  const wallets = new Leases(bus, database, {
    name: 'wallet',
    load: (transaction, uuid) =>
      Number(transaction.prepare('SELECT coins FROM wallets WHERE uuid = ?').pluck().all(uuid)[0] ?? 0),
    save: (transaction, uuid, coins) => transaction.prepare('REPLACE INTO wallets VALUES (?, ?)').run(uuid, coins),
  })

  async function play(player: Client): Promise<void> {
    const wallet = await leaseForVisit(wallets, player)
    wallet.receive(({ payload }) => {
      wallet.value += Number(payload)
      tell(player, `You get ${payload} coins, and have ${wallet.value}`)
    })
    onCommand(player, /^pay (\S+) ([1-9]\d{0,8})$/, (name, coins) => {
      const receiver = players.find(name)
      if (!receiver || !wallet.held || wallet.value < Number(coins)) return tell(player, 'You cannot pay that')
      wallet.post(receiver.uuid, coins)
      wallet.value -= Number(coins)
      void wallet.save()
      tell(player, `You pay ${coins} coins, and have ${wallet.value}`)
    })
  }
  server.on('playerJoin', (player) => play(player).catch(() => player.end('Your coins could not be loaded')))
}
