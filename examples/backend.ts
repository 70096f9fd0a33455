// The part to copy: a game server whose cosmetics stay in step with every other server's.
import { MessageBus, SyncedCache } from 'craftbus'
import { pinPlayers, playerTransport } from 'craftbus/minecraft'
import type { Server } from 'minecraft-protocol'
import type { Database } from './database.ts'

export async function addCosmetics(
  server: Server,
  serverId: string,
  db: Database,
): Promise<SyncedCache<string | undefined>> {
  const bus = new MessageBus(playerTransport(server), 'myplugin:sync', serverId)
  const selections = new SyncedCache(bus, { type: 'selection-changed', loadMany: db.readAll })
  pinPlayers(server, selections)

  server.on('playerJoin', (player) => {
    player.on('chat_command', ({ command }: { command: string }) => {
      const cosmetic = /^wear (\w{1,32})$/.exec(command)?.[1]
      if (cosmetic) selections.update(player.uuid, () => db.write(player.uuid, cosmetic)).catch(console.error)
    })
  })
  await bus.register()
  return selections
}
