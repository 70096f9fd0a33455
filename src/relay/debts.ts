// What a linked member owes the others if it dies: the keys that it was saving, and the types that it has used.
import { Message } from '../message/message.ts'
import { RELAY_ORIGIN } from '../message/reserved.ts'
import { ALL_TYPES, entryFor } from '../protocol/link/used-types.ts'
import { type Quota, stringBytes } from './quota.ts'
import type { Debts, LinkSession } from './session.ts'

const SAVE_BYTES = 200

export function debtBytes({ published, updated, saves }: Debts): number {
  const sizes = [...[...published, ...updated].map(stringBytes), ...[...saves.values()].map(({ bytes }) => bytes)]
  return sizes.reduce((sum, bytes) => sum + bytes, 0)
}

export function noteType(quota: Quota, session: LinkSession, use: 'published' | 'updated', type: string): void {
  const types = session.debts[use]
  if (types.has(type)) return
  const entry = quota.fits(session, stringBytes(type)) ? entryFor(types, type) : ALL_TYPES
  if (!types.has(entry)) quota.add(session, stringBytes(entry))
  types.add(entry)
}

/** `notice` is the payload that the save's id and key were cut from. Past the quota, the whole type is owed instead. */
export function beginSave(
  quota: Quota,
  session: LinkSession,
  id: string,
  announcement: Message,
  notice: string,
): boolean {
  const { type, payload: key } = announcement
  const bytes = SAVE_BYTES + 2 * stringBytes(notice)
  endSave(quota, session, id)
  const fits = quota.fits(session, bytes)
  noteType(quota, session, fits ? 'updated' : 'published', type)
  if (!fits) return false
  quota.add(session, bytes)
  session.debts.saves.set(id, { type, key, bytes })
  return true
}

export function endSave(quota: Quota, session: LinkSession, id: string): void {
  quota.add(session, -(session.debts.saves.get(id)?.bytes ?? 0))
  session.debts.saves.delete(id)
}

/**
 * For a member that comes from another relay, or from before a crash of this one. A client that does not say which
 * types it has used may have used any. It tells of its running saves again by itself.
 */
export function carryOver(
  quota: Quota,
  session: LinkSession,
  used = { published: [ALL_TYPES], updated: [] as string[] },
): void {
  for (const id of session.debts.saves.keys()) endSave(quota, session, id)
  for (const use of ['published', 'updated'] as const) for (const type of used[use]) noteType(quota, session, use, type)
}

/** The announcements of the saves that the member had begun. */
export function unfinishedSaves({ debts }: LinkSession): Message[] {
  return [...debts.saves.values()].map(({ type, key }) => new Message(type, RELAY_ORIGIN, key))
}

/** The types in which an absent member may have saved a change and never announced it. */
export function typesInDoubt({ traits, debts, absence }: LinkSession): readonly string[] {
  const used = new Set(traits.track ? [...debts.published, ...(absence?.unheard ? debts.updated : [])] : [])
  if (used.has(ALL_TYPES)) return traits.types ?? [ALL_TYPES]
  return [...used].filter((type) => traits.types?.includes(type) ?? true)
}
