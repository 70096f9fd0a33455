import { clip } from '../base/text.ts'
import { isCause } from '../relay/hearing.ts'
import type { Hub } from '../relay/hub.ts'
import { isPresent } from '../relay/session.ts'
import type { DeafMembers } from './report.ts'

const MAX_TYPES = 10

/** What a channel's members cannot hear, by cause. Another relay's notice may give any text as its cause. */
export function deafOn({ channel, hearing, sessions }: Hub): DeafMembers[] {
  const spots = hearing.deaf.map((spot) => ({ ...spot, cause: isCause(spot.cause) ? spot.cause : ('other' as const) }))
  if (spots.length === 0) return []
  const listeners = [...sessions.all()].filter((session) => isPresent(session) && !session.publishOnly)
  return [...new Set(spots.map(({ cause }) => cause))].map((cause) => {
    const alike = spots.filter((spot) => spot.cause === cause)
    const types = [...new Set(alike.map(({ type }) => clip(type ?? '', 100)))]
    return {
      channel,
      cause,
      types: types.includes('') || types.length > MAX_TYPES ? [] : types,
      ms: Math.round(Math.max(...alike.map(({ ms }) => ms))),
      members: new Set(listeners.map(({ name }) => name)).size,
    }
  })
}
