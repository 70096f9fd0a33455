// What a member may owe the others if it dies: the keys that it was saving, and the types that it publishes by hand.
import { encodedSize, isBlank, MAX_MESSAGE_BYTES, Message } from '../message/message.ts'
import { DOUBT, GAP, isReserved, RELAY_ORIGIN, unpackAddressed, WRITING } from '../message/reserved.ts'
import type { Session } from './session.ts'

/** A member that has published more types than this may owe any. */
const MAX_TYPES = 64
const MAX_WRITES = 10_000
/** The types of craftbus's own directory and leases, which name no row. */
const OWN_TYPES = 'craftbus.'

function noteType(types: Set<string>, type: string): void {
  if (types.size <= MAX_TYPES) types.add(type)
}

export function notePublished({ published }: Session, { type, payload }: Message): void {
  if (published.has(type) || type.startsWith(OWN_TYPES)) return
  if (!isReserved(type)) noteType(published, type)
  else if (type === GAP && payload) noteType(published, payload)
}

/** Takes the start or the end of a save. Returns the announcement that an end stands for. */
export function noteWrite(session: Session, { type: step, origin, payload }: Message): Message | undefined {
  const { type = '', id = '', payload: key = '' } = unpackAddressed(payload) ?? {}
  if (isBlank(type) || isReserved(type)) return undefined
  noteType(session.updated, type)
  if (step !== WRITING) {
    session.writes.delete(id)
    return new Message(type, origin, key)
  }
  if (session.writes.size < MAX_WRITES) session.writes.set(id, { type, key })
  else noteType(session.published, type)
  return undefined
}

/** The announcements of the saves that it had begun. */
export function unfinished({ writes }: Session): Message[] {
  return [...writes.values()].map(({ type, key }) => new Message(type, RELAY_ORIGIN, key))
}

/** The types of which it may have saved a change and never announced it. "" stands for all. */
export function typesInDoubt({ track, published, updated, ended }: Session): string[] {
  const types = track ? [...new Set([...published, ...(ended?.silent ? updated : [])])] : []
  const fit = types.length <= MAX_TYPES && types.every((type) => encodedSize(doubtOf(type)) < MAX_MESSAGE_BYTES / 8)
  return fit ? types : ['']
}

export const doubtOf = (type: string): Message => new Message(DOUBT, RELAY_ORIGIN, type)
