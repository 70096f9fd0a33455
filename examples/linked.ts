// The part to copy for the link: a server, bot or store that needs no player to send and receive.
import { MessageBus, relayLink, SyncedCache } from 'craftbus'
import type { Database } from './database.ts'

export interface Linked {
  bus: MessageBus
  selections: SyncedCache<string | undefined>
}

export async function joinByLink(url: string, token: string, serverId: string, db: Database): Promise<Linked> {
  const bus = new MessageBus(relayLink(url, { token }), 'myplugin:sync', serverId)
  const selections = new SyncedCache(bus, { type: 'selection-changed', loadMany: db.readAll })
  await bus.register()
  return { bus, selections }
}
