import { hasCode, reasonOf } from '../base/errors.ts'
import { log } from '../base/logger.ts'
import { backoff, type Deferred, deferred, within } from '../base/timing.ts'
import type { Message } from '../message/message.ts'
import type { Member, Subscription, Transport } from './transport.ts'

/** One connection to a relay or broker. It never reconnects. A `REFUSED` error means that retrying will not help. */
export interface Line {
  readonly opened: Promise<void>
  subscribe(member: Member): Promise<void>
  unsubscribe(channel: string): void
  send(channel: string, data: Uint8Array): boolean
  refusal?(message: Message): string | undefined
  /** Resolves once the other side has read all that was sent before. */
  ping(): Promise<unknown>
  destroy(): void
}

export interface LineEvents {
  message(channel: string, data: Uint8Array): void
  lost(error: unknown): void
}

/** Unsent bytes that a line holds before `send` returns false. */
export const MAX_UNSENT_BYTES = 16 * 1024 * 1024

const MAX_BACKOFF_MS = 3000
const FLUSH_MS = 5000
// Counting ticks instead of time keeps a pause of this process from passing for a stall of the other.
const TICK_MS = 2000
const STALLED_TICKS = 3

interface Seat {
  member: Member
  confirmed: Deferred<void>
  /** The line that has confirmed this seat. */
  line?: Line
  /** A refusal rejects `confirmed`. */
  waiting: boolean
}

/** A transport over a line that it dials, watches and redials for as long as it has a subscription. */
export class RediallingTransport implements Transport {
  readonly #peer: string
  readonly #dial: (events: LineEvents) => Line
  #seats: readonly Seat[] = []
  #line: Line | undefined
  #open = false
  #timer: NodeJS.Timeout | undefined
  #failures = 0
  #lastReported: string | undefined

  /** `peer` goes in the log, so it must hold no secret. */
  constructor(peer: string, dial: (events: LineEvents) => Line) {
    this.#peer = peer
    this.#dial = dial
  }

  /** A `patient` member treats a refusal like an outage: it is logged and retried. */
  open(member: Member, patient = false): Subscription {
    const seat: Seat = { member, confirmed: deferred(), waiting: !patient }
    if (this.#seats.length === 0) this.#connect()
    this.#seats = [...this.#seats, seat]
    if (this.#line && this.#open) this.#subscribe(this.#line, seat)
    const connected = (): boolean => seat.line !== undefined && seat.line === this.#line
    return {
      confirmed: seat.confirmed.promise,
      get connected(): boolean {
        return connected()
      },
      send: (data) => connected() && seat.line?.send(member.channel, data) === true,
      refusal: (message) => seat.line?.refusal?.(message),
      close: () => this.#leave(seat),
    }
  }

  #connect(): void {
    const line = this.#dial({
      message: (channel, data) => {
        if (line !== this.#line) return
        for (const { member } of this.#seats) if (member.channel === channel) member.receive(data)
      },
      lost: (error) => this.#lose(line, error),
    })
    this.#line = line
    this.#open = false
    let silentTicks = 0
    const answered = (): void => {
      silentTicks = 0
    }
    const lose = (error: unknown): void => this.#lose(line, error)
    this.#timer = setInterval(() => {
      if (++silentTicks > STALLED_TICKS) lose(new Error('it stopped answering'))
      else if (this.#open && silentTicks === 1) {
        // Only a line that has lasted resets the backoff, or one that is cut off at once would be redialled at once.
        this.#failures = 0
        line.ping().then(answered, lose)
      }
    }, TICK_MS)
    line.opened.then(() => {
      if (line !== this.#line) return
      answered()
      this.#open = true
      for (const seat of this.#seats) this.#subscribe(line, seat)
    }, lose)
  }

  #subscribe(line: Line, seat: Seat): void {
    const current = (): boolean => line === this.#line && this.#seats.includes(seat)
    line.subscribe(seat.member).then(
      () => {
        if (!current()) return
        if (this.#lastReported) log(seat.member.logger, 'info', `Connected to ${this.#peer}`)
        this.#lastReported = undefined
        seat.line = line
        seat.waiting = false
        seat.confirmed.resolve()
        seat.member.connected()
      },
      (error) => {
        if (!current()) return
        if (!hasCode(error, 'REFUSED')) return this.#lose(line, error)
        if (seat.waiting) return seat.confirmed.reject(error)
        // It was allowed before. The line's other channels go on, and this one asks again until it is allowed back.
        this.#report(seat, error)
        setTimeout(() => current() && this.#subscribe(line, seat), MAX_BACKOFF_MS).unref()
      },
    )
  }

  #lose(line: Line, error: unknown): void {
    if (line !== this.#line) return
    this.#hangUp()
    line.destroy()
    for (const seat of this.#seats) {
      if (seat.waiting && hasCode(error, 'REFUSED')) seat.confirmed.reject(error)
      else this.#report(seat, error)
    }
    this.#timer = setTimeout(() => this.#connect(), backoff(this.#failures++, MAX_BACKOFF_MS))
  }

  /** One line for each new cause, not for each try. */
  #report(seat: Seat, error: unknown): void {
    const reason = reasonOf(error)
    if (reason === this.#lastReported) return
    this.#lastReported = reason
    const level = hasCode(error, 'REFUSED') ? 'error' : 'warn'
    log(seat.member.logger, level, `No connection to ${this.#peer}: ${reason}. Waiting for it, and retrying`)
  }

  #hangUp(): void {
    clearTimeout(this.#timer)
    this.#line = undefined
  }

  async #leave(seat: Seat): Promise<void> {
    if (!this.#seats.includes(seat)) return
    this.#seats = this.#seats.filter((other) => other !== seat)
    const line = this.#line
    const last = this.#seats.length === 0
    const { channel } = seat.member
    seat.line = undefined
    if (last) {
      this.#hangUp()
      this.#failures = 0
      this.#lastReported = undefined
    }
    if (line && this.#open) {
      if (!this.#seats.some(({ member }) => member.channel === channel)) line.unsubscribe(channel)
      await within(FLUSH_MS, 'Sending the last messages', line.ping()).catch((error) => {
        log(seat.member.logger, 'warn', `The last messages to ${this.#peer} may be lost: ${reasonOf(error)}`)
      })
    }
    if (last) line?.destroy()
  }
}
