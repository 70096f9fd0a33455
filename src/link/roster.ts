import type { RosterEntry } from '../bus/transport.ts'
import { GOODBYE, HEARTBEAT, SHARED_ID } from '../message/reserved.ts'
import type { Envelope, Label, Source } from '../relay/envelope.ts'
import { MAX_NAME_LENGTH } from './names.ts'
import type { Grant, ToMember } from './wire.ts'

/** Past this, the oldest is reported away. */
const MAX_RUNS = 16_384
/** Seconds. With the 3 s that a member then waits, a silent run is a gap after 12 s, as on other transports. */
const SILENT_TICKS = 9
/** Keeps a frame under its limit. */
const RUNS_PER_FRAME = 200
/** News waits this long after the last, for each listener, so that a fleet's start costs each link few frames. */
const PAUSE_MS_PER_LISTENER = 0.25

export interface RosterListener {
  tell(frame: Buffer): void
}

interface Run {
  readonly key: string
  readonly entry: RosterEntry
  from: Source
  silentTicks: number
  /** Kept until it is silent, so that a late message does not bring it back. */
  saidGoodbye: boolean
}

/** Whether this is a heartbeat that a roster stands in for. */
export function isRostered(label: Label | undefined): boolean {
  return label?.message.type === HEARTBEAT && fits(label)
}

function fits({ message, trailer }: Label): boolean {
  return trailer !== undefined && message.origin.length <= MAX_NAME_LENGTH
}

/** The tracked members of one channel. It hears every heartbeat, and tells its listeners only what is news. */
export class Roster {
  readonly #channel: string
  readonly #runs = new Map<string, Run>()
  readonly #news = new Map<string, RosterEntry>()
  readonly #listeners = new Set<RosterListener>()
  /** A burst comes from one run, and making its key is most of a lookup's cost. */
  #latest: Run | undefined
  #timer: NodeJS.Timeout | undefined

  constructor(channel: string) {
    this.#channel = channel
  }

  listen(listener: RosterListener): void {
    this.#listeners.add(listener)
    const live = [...this.#runs.values()].filter((run) => !run.saidGoodbye).map(({ entry }) => entry)
    for (const frame of this.#frames(live, true)) listener.tell(frame)
  }

  forget(listener: RosterListener): void {
    this.#listeners.delete(listener)
  }

  hear({ label, from }: Envelope): void {
    if (!label?.trailer || from === 'client' || !fits(label)) return
    const { type, origin, payload } = label.message
    const { instance, sequence } = label.trailer
    const run = this.#find(instance, origin, from)
    const { key, entry } = run
    run.from = from
    run.silentTicks = 0
    if (type === GOODBYE) {
      run.saidGoodbye = true
      this.#news.delete(key)
    } else if (type === HEARTBEAT && !run.saidGoodbye) {
      // A worker of an earlier release does not say that it is one.
      const shared = payload === SHARED_ID || (from as { grant?: Grant }).grant?.shared === true
      if (sequence > entry.last || shared !== entry.shared) this.#report(key, entry)
      entry.shared = shared
    }
    if (sequence > entry.last) entry.last = sequence
  }

  /** A link that carried this run has closed. */
  unlinked(from: Source, instance: string): void {
    const key = instance + from.name
    if (this.#runs.get(key)?.from === from) this.#remove(key)
  }

  /** Call it each second. Counting calls keeps a pause of this process from passing for the members' silence. */
  tick(): void {
    for (const [key, run] of this.#runs) if (++run.silentTicks > SILENT_TICKS) this.#remove(key)
  }

  #find(instance: string, origin: string, from: Source): Run {
    if (this.#latest?.entry.run === instance && this.#latest.entry.id === origin) return this.#latest
    const key = instance + origin
    this.#latest =
      this.#runs.get(key) ?? this.#add(key, { id: origin, run: instance, last: 0, state: 'live', shared: true }, from)
    return this.#latest
  }

  #add(key: string, entry: RosterEntry, from: Source): Run {
    if (this.#runs.size >= MAX_RUNS) this.#remove(this.#runs.keys().next().value as string)
    const run = { key, entry, from, silentTicks: 0, saidGoodbye: false }
    this.#runs.set(key, run)
    this.#report(key, entry)
    return run
  }

  #remove(key: string): void {
    const run = this.#runs.get(key)
    this.#runs.delete(key)
    if (run === this.#latest) this.#latest = undefined
    if (run && !run.saidGoodbye) this.#report(key, { ...run.entry, state: 'away' })
  }

  #report(key: string, entry: RosterEntry): void {
    if (this.#listeners.size === 0) return
    this.#news.set(key, entry)
    this.#timer ??= setTimeout(() => this.#flush()).unref()
  }

  #flush(): void {
    const frames = this.#frames([...this.#news.values()], false)
    const pause = this.#listeners.size * PAUSE_MS_PER_LISTENER
    this.#timer = frames.length > 0 ? setTimeout(() => this.#flush(), pause).unref() : undefined
    this.#news.clear()
    for (const listener of this.#listeners) for (const frame of frames) listener.tell(frame)
  }

  #frames(entries: RosterEntry[], initial: boolean): Buffer[] {
    return Array.from({ length: Math.ceil(entries.length / RUNS_PER_FRAME) }, (_, index) => {
      const runs = entries.slice(index * RUNS_PER_FRAME, (index + 1) * RUNS_PER_FRAME)
      return Buffer.from(JSON.stringify({ op: 'roster', channel: this.#channel, initial, runs } satisfies ToMember))
    })
  }
}
