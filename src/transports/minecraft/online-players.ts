import { guard, type Logger } from '../../base/logger.ts'
import type { SyncedCache } from '../../cache/synced-cache.ts'
import type { PlayerDirectory } from '../../players/directory.ts'
import { type Client, type MinecraftServer, protocolServer } from './server.ts'

export type Profile = { uuid: string; username: string }

/**
 * Keeps each online player's key pinned: loaded fresh on join, refreshed in the background, released on quit.
 * The key is the player's UUID unless `keyOf` says otherwise. Returns the function that stops it.
 */
export function pinPlayers<Value>(
  server: MinecraftServer,
  cache: SyncedCache<Value>,
  keyOf: (player: Profile) => string = (player) => player.uuid,
): () => void {
  return whileOnline(server, cache, 'Pinning a player', (player) => cache.pin(keyOf(player)))
}

/** Keeps each online player in the directory, from login to quit. Returns the function that stops it. */
export function listPlayers(server: MinecraftServer, directory: PlayerDirectory): () => void {
  return whileOnline(server, directory, 'Listing a player', ({ uuid, username }) =>
    directory.add({ uuid, name: username }),
  )
}

function whileOnline(
  server: MinecraftServer,
  holder: { readonly logger: Logger; readonly closed: boolean },
  what: string,
  begin: (player: Profile) => () => void,
): () => void {
  const inner = protocolServer(server)
  const releases = new Set<() => void>()
  const follow = (client: Client): void => guard(holder.logger, what, followOrThrow, client)
  const followOrThrow = (client: Client): void => {
    if (!client.uuid || client.ended || holder.closed) return
    const end = begin({ uuid: client.uuid, username: client.username })
    const release = (): void => {
      end()
      client.off('end', release)
      releases.delete(release)
    }
    client.on('end', release)
    releases.add(release)
  }
  // Ahead of the application's listeners, so that its first `get` shares a pin's load, and it finds the player listed.
  inner.prependListener('login', follow)
  for (const client of Object.values(inner.clients)) follow(client)
  return () => {
    inner.off('login', follow)
    for (const release of releases) release()
  }
}
