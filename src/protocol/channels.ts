import { NAMESPACED_PROTOCOL } from './versions.ts'

export const REGISTER = 'minecraft:register'
export const UNREGISTER = 'minecraft:unregister'

/** Servers kick the sender of more. */
export const MAX_SERVERBOUND_DATA = 32_767
/** Before 1.13 a server kicks for a longer name, and ViaVersion cuts longer names to this. */
const OLD_CHANNEL_LENGTH = 20

/** The one name for all the spellings that some server takes as the same channel. */
export function canonicalChannel(name: string): string {
  const lower = name.toLowerCase()
  const colon = lower.indexOf(':')
  return colon > 0 ? lower : `minecraft:${lower.slice(colon + 1)}`
}

/** How this release spells `REGISTER` or `UNREGISTER`. */
export function spelled(channel: typeof REGISTER | typeof UNREGISTER, protocol: number): string {
  return protocol >= NAMESPACED_PROTOCOL ? channel : channel.slice('minecraft:'.length).toUpperCase()
}

export function canCarry(protocol: number, channel: string): boolean {
  return protocol >= NAMESPACED_PROTOCOL || channel.length <= OLD_CHANNEL_LENGTH
}

/** The bus channel that `name` means on a connection of this release, if any. */
export function busChannel(name: string, channels: ReadonlySet<string>, protocol: number): string | undefined {
  const canonical = canonicalChannel(name)
  if (channels.has(canonical)) return canonical
  if (protocol >= NAMESPACED_PROTOCOL || canonical.length !== OLD_CHANNEL_LENGTH) return undefined
  return [...channels].find((channel) => channel.startsWith(canonical))
}
