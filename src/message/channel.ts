import { CraftbusError } from '../base/errors.ts'
import { clip, printable } from '../base/text.ts'

/** Bukkit refuses a longer name. */
const MAX_CHANNEL_LENGTH = 64

/** In a list of channels, it stands for every channel. */
export const ANY_CHANNEL = '*'

export function allowsChannel(channels: readonly string[], channel: string): boolean {
  return channels.includes(channel) || channels.includes(ANY_CHANNEL)
}

export function namedChannels(channels: readonly string[]): string[] {
  return channels.filter((channel) => channel !== ANY_CHANNEL)
}

/** The channel that is meant where none is given, if the list names exactly one. */
export function onlyChannel(channels: readonly string[]): string | undefined {
  const [first, second] = namedChannels(channels)
  return second === undefined ? first : undefined
}

/** For an error that asks for a channel. */
export function channelChoices(channels: readonly string[]): string {
  return channels.map((channel) => (channel === ANY_CHANNEL ? 'any, such as myplugin:sync' : channel)).join(', ')
}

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

/** Why this cannot be a channel's name, if it cannot. */
export function badChannel(channel: string): string | undefined {
  const problem = problemWith(channel)
  return problem && `Bad channel "${printable(clip(String(channel), 80))}": ${problem}`
}

export function requireChannel(channel: string): string {
  const problem = badChannel(channel)
  if (!problem) return channel
  throw new CraftbusError('INVALID_CHANNEL', problem)
}

/** Reads an entry of a list of channels, as an admin has typed it. */
export function listedChannel(entry: string): string {
  return entry === ANY_CHANNEL ? entry : requireChannel(entry.toLowerCase())
}
