import { createHash } from 'node:crypto'
import { type Addressed, workerOf } from '../message/reserved.ts'
import type { Outside } from './outside.ts'
import { isPresent, type Session } from './session.ts'
import type { Sessions } from './sessions.ts'

interface Candidate {
  run: string
  fitness: number
  /** Absent for one that is outside. */
  session?: Session
}

export interface Choice {
  /** Undefined if nobody is known to have the name. */
  worker: Session | 'elsewhere' | undefined
  /** The worker's run, if another relay or member might otherwise take the request too. */
  run?: string
}

const FITNESS = { publishOnly: 0, leaving: 1, noHandler: 2, unknown: 3, handler: 4 }

function fitnessOf(responds: readonly string[] | undefined, type: string): number {
  return !responds ? FITNESS.unknown : responds.includes(type) ? FITNESS.handler : FITNESS.noHandler
}

/** Chooses the one that handles a request, among all that have its name here and outside. */
export class Workers {
  readonly #sessions: Sessions
  readonly #outside: Outside
  readonly #prefix: string
  #turn = 0

  constructor(sessions: Sessions, outside: Outside, prefix: string) {
    this.#sessions = sessions
    this.#outside = outside
    this.#prefix = prefix
  }

  /**
   * The caller's own relay chooses, and names its choice to the others. A caller on the broker itself has no relay, so
   * every relay makes the same choice from the request's id.
   */
  choose(name: string, request: Addressed, fromBroker: boolean): Choice {
    const named = workerOf(request, name)
    if (named && !named.startsWith(this.#prefix)) return { worker: 'elsewhere' }
    const here = this.#here(name, request.type)
    const elsewhere = named ? [] : this.#elsewhere(name, request.type, fromBroker)
    if (here.length + elsewhere.length < 2) return { worker: here[0]?.session ?? (elsewhere[0] && 'elsewhere') }

    const elects = fromBroker && elsewhere.length > 0
    const score = ({ fitness, session }: Candidate): number =>
      fitness * 3 + (elects ? 0 : !session ? 1 : session.presence === 'linked' ? 2 : 0)
    const all = [...here, ...elsewhere]
    const best = Math.max(...all.map(score))
    const fittest = all.filter((each) => score(each) === best).sort((a, b) => (a.run < b.run ? -1 : 1))
    const turn = elects ? createHash('sha1').update(`${request.id}`).digest().readUInt16BE() : this.#turn++
    const { session, run } = fittest[turn % fittest.length] as Candidate
    return { worker: session ?? 'elsewhere', ...(elsewhere.length > 0 && run && { run }) }
  }

  #here(name: string, type: string): Candidate[] {
    return this.#sessions
      .named(name)
      .filter(isPresent)
      .map((session) => {
        const { publishOnly, leaving, responds, run } = session
        const fitness = publishOnly ? FITNESS.publishOnly : leaving ? FITNESS.leaving : fitnessOf(responds, type)
        return { run: run.run, fitness, session }
      })
  }

  #elsewhere(name: string, type: string, fromBroker: boolean): Candidate[] {
    const runs = this.#outside.runsOf(name)
    // Relays could not agree on one that has no run.
    if (runs.length === 0)
      return !fromBroker && this.#outside.hasUntracked(name) ? [{ run: '', fitness: FITNESS.unknown }] : []
    // Of two that each claim the id, the older has most likely been restarted.
    const newest = runs.reduce((a, b) => (b.firstHeard >= a.firstHeard ? b : a))
    return runs
      .filter((run) => run === newest || run.traits?.shared || newest.traits?.shared)
      .map(({ id, traits }) => ({ run: id, fitness: fitnessOf(traits?.responds, type) }))
  }
}
