import { CraftbusError } from '../base/errors.ts'
import { clip, printable } from '../base/text.ts'

/** Bukkit refuses a longer name. */
const MAX_CHANNEL_LENGTH = 64

function problemWith(channel: unknown): string | undefined {
  if (typeof channel !== 'string') return 'it is missing'
  if (!/^[^:]+:[^:]+$/.test(channel)) return 'it must be namespace:name, as in "myplugin:sync"'
  if (channel !== channel.toLowerCase()) return 'it must be lower-case'
  if (!/^[a-z0-9_.-]+:[a-z0-9_./-]+$/.test(channel)) {
    return 'in namespace:name, both parts allow a-z, 0-9, "_", "." and "-", and the name also "/"'
  }
  if (channel.length > MAX_CHANNEL_LENGTH) return `it is longer than ${MAX_CHANNEL_LENGTH} characters`
  if (/^minecraft:(register|unregister|brand)$/.test(channel)) return 'the game itself uses it'
  return undefined
}

export function requireChannel(channel: string): string {
  const problem = problemWith(channel)
  if (!problem) return channel
  throw new CraftbusError('INVALID_CHANNEL', `Bad channel "${printable(clip(String(channel), 80))}": ${problem}`)
}
