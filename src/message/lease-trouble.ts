// How a server tells the relay's operator that a player's data is at risk. docs/wire-format.md describes it.
import type { Message } from './message.ts'

/** Each name of leases has one type, for all its messages. */
export const LEASE_TYPE = 'craftbus.lease.'

/** `taken` is by force. `failing` is a final save that is being tried again, which ends in one of the last three. */
const KINDS = ['taken', 'failing', 'saved', 'lost', 'unknown'] as const

export interface LeaseTrouble {
  what: (typeof KINDS)[number]
  /** The name of the leases. */
  lease: string
  /** As the table has it. */
  key: string
  /** The server that a lease was taken from. */
  from?: string | undefined
}

/** The empty first line tells this payload from a list of keys that have mail. */
export function packTrouble({ what, key, from }: Omit<LeaseTrouble, 'lease'>): string {
  return `\n${JSON.stringify({ what, key, from })}`
}

export function troubleIn({ type, payload }: Message): LeaseTrouble | undefined {
  if (!payload.startsWith('\n{') || !type.startsWith(LEASE_TYPE)) return undefined
  try {
    const { what, key, from } = JSON.parse(payload)
    const isSound = KINDS.includes(what) && typeof key === 'string' && typeof (from ?? '') === 'string'
    return isSound ? { what, lease: type.slice(LEASE_TYPE.length), key, from: from ?? undefined } : undefined
  } catch {
    return undefined
  }
}
