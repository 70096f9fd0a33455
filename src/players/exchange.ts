import { LRUCache } from 'lru-cache'
import { log } from '../base/logger.ts'
import { every } from '../base/timing.ts'
import type { MessageBus } from '../bus/message-bus.ts'
import type { Message } from '../message/message.ts'
import type { Claims } from './claims.ts'
import { Copy } from './copy.ts'
import { GATHER_MS } from './gatherer.ts'
import { PLAYERS, readNote } from './notes.ts'
import { OwnList, REPEAT_MS } from './own-list.ts'

const MEND_MS = 100
const WANT_AGAIN_MS = 2000
/** For a directory to answer: when its server may be relinking, once its server has a newer one, and beside a twin. */
const ANSWER_MS = { alone: 10_000, replaced: GATHER_MS + 100, twin: 3000 }
/** A directory that lists players is asked whether it still runs after this much silence. */
const SILENCE_MS = { alone: 1.5 * REPEAT_MS, twin: 2000 }
const AUDIT_MS = 1000
const MAX_DEPARTED = 16_384

/** Keeps a copy of every other directory's list. Each list has a version, so a copy knows when it must ask again. */
export class Exchange {
  readonly own: OwnList
  readonly #bus: MessageBus
  readonly #claims: Claims
  /** For each member of the bus, by run. */
  readonly #copies = new Map<string, Map<string, Copy>>()
  /** Those that had a directory. One that returns may not know that it was away. */
  readonly #departed = new LRUCache<string, true>({ maxSize: MAX_DEPARTED, sizeCalculation: () => 1 })
  readonly #detach: () => void
  readonly #auditor: NodeJS.Timeout
  /** It runs only while something is amiss. */
  #mender: NodeJS.Timeout | undefined
  #askedAt = -Infinity

  constructor(bus: MessageBus, claims: Claims) {
    this.#bus = bus
    this.#claims = claims
    this.own = new OwnList(bus, claims, () => this.#mendSoon())
    const unsubscribe = bus.subscribe(PLAYERS, (message) => this.#hear(message))
    const onJoin = ({ serverId }: { serverId: string }): void => this.#joined(serverId)
    const onLeave = ({ serverId }: { serverId: string }): void => this.#left(serverId)
    // The others may have been told that it left.
    const onReady = (): void => this.own.say({ op: 'state' })
    const unwatch = bus.watchers.add(PLAYERS, { doubt: () => this.#start() })
    bus.on('join', onJoin).on('leave', onLeave).on('ready', onReady)
    this.#detach = () => {
      unsubscribe()
      unwatch()
      bus.off('join', onJoin).off('leave', onLeave).off('ready', onReady)
    }
    this.#auditor = every(AUDIT_MS, bus.logger, 'Auditing the player directory', () => this.#audit())
    if (bus.registered) this.#start()
  }

  close(): void {
    this.#detach()
    this.own.close()
    clearInterval(this.#auditor)
    clearInterval(this.#mender)
    // A listener may close it in the middle of mending, which must then find nothing more to mend.
    for (const runs of this.#copies.values()) runs.clear()
    this.#copies.clear()
  }

  #start(): void {
    const members = new Set(this.#bus.members())
    for (const serverId of this.#copies.keys()) if (!members.has(serverId)) this.#left(serverId)
    for (const serverId of members) this.#joined(serverId)
    this.#askAll()
  }

  #askAll(): void {
    const now = performance.now()
    this.#askedAt = now
    this.own.isTold = true
    this.own.say({ op: 'ask' })
    for (const runs of this.#copies.values()) this.#expectAnswer(runs, now + ANSWER_MS.alone)
  }

  #expectAnswer(runs: Map<string, Copy>, by: number): void {
    for (const copy of runs.values()) copy.dropAt = Math.min(copy.dropAt, by)
    if (runs.size > 0) this.#mendSoon()
  }

  #joined(serverId: string): void {
    if (!this.#copies.has(serverId)) this.#copies.set(serverId, new Map())
    if (this.#departed.delete(serverId)) this.own.say({ op: 'ask' }, serverId)
  }

  #left(serverId: string): void {
    const runs = this.#copies.get(serverId)
    this.#copies.delete(serverId)
    if (runs?.size) this.#departed.set(serverId, true)
    for (const copy of runs?.values() ?? []) copy.clear()
  }

  #hear({ origin, payload }: Message): void {
    // Nothing would say when one that is no member has gone.
    const runs = this.#copies.get(origin)
    const note = readNote(payload)
    if (!note) log(this.#bus.logger, 'warn', `Discarded a malformed player list from ${origin}`)
    if (!runs || !note) return
    const copy = runs.get(note.run) ?? this.#addCopy(origin, runs, note.run)
    copy.hear(note)
    if (note.op === 'ask') this.own.states.askedBy(origin)
    else if (note.op === 'want') this.own.lists.askedBy(origin)
    if (!copy.isBehind) copy.wantedAt = -Infinity
    // The rest of a list is on its way.
    else if (note.op === 'list') copy.wantedAt = performance.now()
    if (copy.isBehind) this.#want(origin, copy)
  }

  /** A server that restarts quickly is never reported away, so only its new run tells of the end of the old. */
  #addCopy(serverId: string, runs: Map<string, Copy>, run: string): Copy {
    if (runs.size > 0) {
      this.#expectAnswer(runs, performance.now() + ANSWER_MS.replaced)
      this.own.say({ op: 'ask' }, serverId)
    }
    const copy = new Copy(serverId, (id, old, next) => {
      if (next) this.own.defend(id, next)
      this.#claims.replace(id, old, next)
    })
    runs.set(run, copy)
    return copy
  }

  /** The bus reports a leave only when the last process with a server's id ends, so an earlier one shows only by silence. */
  #audit(): void {
    if (!this.#bus.connected) return
    const now = performance.now()
    this.own.repeatState()
    for (const [serverId, runs] of this.#copies) {
      const company = runs.size > 1 ? 'twin' : 'alone'
      const isSuspect = ({ isEmpty, dropAt, heardAt }: Copy): boolean =>
        !isEmpty && dropAt === Infinity && now - heardAt >= SILENCE_MS[company]
      if (![...runs.values()].some(isSuspect)) continue
      this.#expectAnswer(runs, now + ANSWER_MS[company])
      this.own.say({ op: 'ask' }, serverId)
    }
  }

  #want(serverId: string, copy: Copy): void {
    this.#mendSoon()
    if (performance.now() - copy.wantedAt < WANT_AGAIN_MS) return
    copy.wantedAt = performance.now()
    this.own.say({ op: 'want' }, serverId)
  }

  #mendSoon(): void {
    this.#mender ??= every(MEND_MS, this.#bus.logger, 'Mending the player directory', () => this.#mend())
  }

  #mend(): void {
    clearInterval(this.#mender)
    this.#mender = undefined
    const now = performance.now()
    if (!this.#bus.registered) return
    if (!this.#bus.connected) return void this.#mendSoon()
    if (!this.own.isTold && now - this.#askedAt >= WANT_AGAIN_MS) this.#askAll()
    if (!this.own.isTold) this.#mendSoon()
    for (const [serverId, runs] of this.#copies) {
      for (const [run, copy] of runs) {
        if (now >= copy.dropAt && runs.delete(run)) copy.clear()
        else if (copy.isBehind) this.#want(serverId, copy)
        else if (copy.dropAt < Infinity) this.#mendSoon()
      }
    }
  }
}
