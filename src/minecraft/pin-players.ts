import { guard } from '../base/logger.ts'
import type { SyncedCache } from '../cache/synced-cache.ts'
import { type Client, type MinecraftServer, protocolServer } from './server.ts'

/**
 * Keeps each online player's key pinned: loaded fresh on join, refreshed in the background, released on quit.
 * The key is the player's UUID unless `keyOf` says otherwise. Returns the function that stops it.
 */
export function pinPlayers<Value>(
  server: MinecraftServer,
  cache: SyncedCache<Value>,
  keyOf: (player: { uuid: string; username: string }) => string = (player) => player.uuid,
): () => void {
  const inner = protocolServer(server)
  const releases = new Set<() => void>()
  const pin = (client: Client): void => guard(cache.logger, 'Pinning a player', pinOrThrow, client)
  const pinOrThrow = (client: Client): void => {
    if (!client.uuid || client.ended || cache.closed) return
    const unpin = cache.pin(keyOf({ uuid: client.uuid, username: client.username }))
    const release = (): void => {
      unpin()
      client.off('end', release)
      releases.delete(release)
    }
    client.on('end', release)
    releases.add(release)
  }
  // Ahead of the application's listeners, so that its first `get` shares this load.
  inner.prependListener('login', pin)
  for (const client of Object.values(inner.clients)) pin(client)
  return () => {
    inner.off('login', pin)
    for (const release of releases) release()
  }
}
