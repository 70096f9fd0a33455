// The part to copy for a cache: hats that stay in step on every server.
import { type MessageBus, SyncedCache } from 'craftbus'
import { pinPlayers } from 'craftbus/minecraft'
import type { Server } from 'minecraft-protocol'
import type { Database } from './database.ts'
import { onCommand } from './players.ts'

export type Hats = SyncedCache<string | undefined>

export function openHats(bus: MessageBus, db: Database): Hats {
  return new SyncedCache(bus, { type: 'selection-changed', loadMany: db.readAll })
}

export function addHats(server: Server, bus: MessageBus, db: Database): Hats {
  const hats = openHats(bus, db)
  pinPlayers(server, hats)
  server.on('playerJoin', (player) =>
    onCommand(player, /^wear (\w{1,32})$/, (hat) => {
      hats.update(player.uuid, () => db.write(player.uuid, hat)).catch(console.error)
    }),
  )
  return hats
}
