import { clip } from '../base/text.ts'
import type { Channel } from '../relay/channel.ts'
import { isPresent } from '../relay/session.ts'
import type { DeafMembers } from './report.ts'

const MAX_TYPES = 10
const CAUSES = ['outbox', 'triggers', 'standby', 'broker', 'stopping'] as const

/** What a channel's members cannot hear, by cause. Another relay's notice may give any text as its cause. */
export function deafOn({ name: channel, deaf, sessions, clock }: Channel): DeafMembers[] {
  const causeOf = (text: string): DeafMembers['cause'] => CAUSES.find((cause) => cause === text) ?? 'other'
  const spots = deaf.list(clock()).map((spot) => ({ ...spot, cause: causeOf(spot.cause) }))
  if (spots.length === 0) return []
  const listeners = [...sessions.all()].filter(
    (each) => each.via === 'link' && isPresent(each) && !each.traits.publishOnly,
  )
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
