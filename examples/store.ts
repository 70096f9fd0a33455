// A service with no players: it reaches the bus through the relay's link.
import { MessageBus, relayLink, SyncedCache } from 'craftbus'
import type { Database } from './database.ts'

export type Grant = (uuid: string, cosmetic: string) => Promise<unknown>

export async function openStore(url: string, token: string, db: Database): Promise<Grant> {
  const bus = new MessageBus(relayLink(url, { token }), 'myplugin:sync', 'store', { track: true })
  const selections = new SyncedCache(bus, { type: 'selection-changed', load: db.read })
  await bus.register()
  return (uuid, cosmetic) => selections.update(uuid, () => db.write(uuid, cosmetic))
}
