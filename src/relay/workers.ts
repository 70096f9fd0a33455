// Of the sessions that share a name, only one gets a request.
import type { Session } from './session.ts'

const FITNESS = { publishOnly: 0, leaving: 1, noHandler: 2, unknown: 3, handler: 4 }

function fitnessOf({ traits: { publishOnly, leaving, responds } }: Session, type: string): number {
  if (publishOnly || leaving) return publishOnly ? FITNESS.publishOnly : FITNESS.leaving
  return !responds ? FITNESS.unknown : responds.includes(type) ? FITNESS.handler : FITNESS.noHandler
}

function best(sessions: readonly Session[], score: (session: Session) => number): Session[] {
  const top = Math.max(...sessions.map(score))
  return sessions.filter((session) => score(session) === top)
}

/** The workers that are most likely to have a handler for this type. */
export function fittest(workers: readonly Session[], type: string): Session[] {
  return best(workers, (worker) => fitnessOf(worker, type))
}

/** The fittest take turns. Among them, a link that is up goes before another edge, and that before a link that is away. */
export function chooseWorker(workers: readonly Session[], type: string, turn: number): Session | undefined {
  if (workers.length < 2) return workers[0]
  const nearest = best(fittest(workers, type), ({ via, absence }) => (absence ? 0 : via === 'link' ? 2 : 1))
  return nearest[turn % nearest.length]
}
