import { CraftbusError } from '../base/errors.ts'
import { type Logger, QuietLog } from '../base/logger.ts'
import type { Endpoint, Envelope, Outcome, ProxyServer, Route, Source } from './proxy-server.ts'

export type Outcomes = readonly (Outcome | undefined)[]

/** Sees what happened. It has no say in routing. */
export interface Observer {
  routed(envelope: Envelope, endpoints: readonly Endpoint[], outcomes: Outcomes): void
  /** An outcome outside routing: a message turned away at `at`, or the end of one that was queued for it. */
  settled(envelope: Envelope, at: Source, outcome: Outcome): void
}

const DROP_LINES: Partial<Record<Outcome, (at: string) => string>> = {
  'from-client': (at) => `a client on ${at} sent it`,
  'too-large': (at) => `${at} sent more than 32767 bytes, which would get a player kicked`,
  overflow: (at) => `overflow, the queue for ${at} is full. Publish less, or raise limits.messages-per-second`,
  expired: (at) => `no player on ${at} could carry it in time`,
  'old-client': (at) => `the players on ${at} are older than 1.13, and cannot carry a channel over 20 characters`,
  'not-allowed': (at) => `the service ${at} may not use that channel, type or origin`,
  malformed: (at) => `${at} sent bytes that are not a message`,
}

/** Joins endpoints of every kind to the relays of their channels, and tells observers what happens. */
export class Switchboard implements ProxyServer {
  /** Replaced, never changed, so that a message in progress keeps the list that it started with. */
  endpoints: readonly Endpoint[] = []
  readonly channels = new Set<string>()
  readonly observers = new Set<Observer>()
  readonly #routes = new Map<string, Route>()
  readonly #log: QuietLog

  constructor(logger: Logger) {
    this.#log = new QuietLog(logger)
  }

  intercept(channel: string, route: Route): () => void {
    if (this.channels.has(channel)) {
      throw new CraftbusError(
        'INVALID_CHANNEL',
        `${channel} already has a relay; a second would deliver everything twice`,
      )
    }
    this.#routes.set(channel, route)
    this.channels.add(channel)
    return () => {
      this.#routes.delete(channel)
      this.channels.delete(channel)
    }
  }

  attach(endpoint: Endpoint): void {
    this.endpoints = [...this.endpoints, endpoint]
  }

  detach(endpoint: Endpoint): void {
    this.endpoints = this.endpoints.filter((other) => other !== endpoint)
  }

  /** The outcomes line up with `endpoints` as it was before the call. */
  route(envelope: Envelope): Outcomes {
    const { endpoints } = this
    const outcomes = this.#routes.get(envelope.channel)?.(envelope, endpoints) ?? []
    for (let i = 0; i < outcomes.length; i++) {
      const outcome = outcomes[i]
      if (outcome && outcome !== 'sent') this.#logDrop(envelope, endpoints[i] as Endpoint, outcome)
    }
    for (const observer of this.observers) observer.routed(envelope, endpoints, outcomes)
    return outcomes
  }

  settle(envelope: Envelope, at: Source, outcome: Outcome): void {
    if (outcome !== 'sent') this.#logDrop(envelope, at, outcome)
    for (const observer of this.observers) observer.settled(envelope, at, outcome)
  }

  close(): void {
    this.#log.close()
  }

  #logDrop({ channel }: Envelope, { name }: Source, outcome: Outcome): void {
    const line = DROP_LINES[outcome]
    if (line) this.#log.warn(`${outcome} ${name}`, `Dropped a message on ${channel}: ${line(name)}`)
  }
}
