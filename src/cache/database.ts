import { backoff, within } from '../base/timing.ts'
import type { Read } from './reads.ts'

export type Result<Value> = { values: Value[] } | { error: unknown; timedOut: boolean }

/** With no success between them. A few bad keys must not pass for an outage. */
const FAILING_CALLS = 8
const MAX_PROBE_MS = 5000
/** A hung load may never end, so this is the only way to learn that the database is back. */
const HUNG_PROBE_MS = 30_000

/** The user's load function, and what its latest calls say of the database's health. */
export class Database<Value> {
  readonly #read: Read<Value>
  readonly #concurrency: number
  readonly #timeout: number
  /** Since the last success: the keys of each call that failed, and background calls that timed out and go on. */
  #failing: string[][] = []
  readonly #hung = new Set<Promise<unknown>>()
  #background = 0
  #probes = 0
  #probeAt = 0

  constructor(read: Read<Value>, concurrency: number, timeout: number) {
    this.#read = read
    this.#concurrency = concurrency
    this.#timeout = timeout
  }

  get down(): boolean {
    return this.#failing.length >= FAILING_CALLS || this.#hung.size >= this.#concurrency
  }

  /** Milliseconds until a background call may start. Infinity: not before one ends. */
  get wait(): number {
    if (!this.down) return this.#background + this.#hung.size < this.#concurrency ? 0 : Infinity
    return this.#background > 0 ? Infinity : Math.max(0, this.#probeAt - performance.now())
  }

  /** Never rejects. `hangEnded` is called if a call that timed out ends after all. */
  async read(keys: string[], lane: 'foreground' | 'background', hangEnded: () => void): Promise<Result<Value>> {
    const probing = lane === 'background' && this.down
    let ended = false
    const call = this.#read(keys).finally(() => {
      ended = true
      if (!this.#hung.delete(call)) return
      this.#probeAt = Math.min(this.#probeAt, performance.now() + MAX_PROBE_MS)
      hangEnded()
    })
    if (lane === 'background') this.#background++
    try {
      const rows = await within(this.#timeout, 'A load', call)
      if (this.#failing.length > 0) this.#failing = []
      this.#hung.clear()
      this.#probes = 0
      return { values: keys.map((key) => rows.get(key)) }
    } catch (error) {
      const wasDown = this.down
      // A half takes the place of its batch, so the hunt for one bad key counts once.
      if (this.#failing.length < FAILING_CALLS)
        this.#failing = [...this.#failing.filter((earlier) => !earlier.includes(keys[0] as string)), keys]
      if (!ended && lane === 'background' && this.#hung.size < 2 * this.#concurrency) this.#hung.add(call)
      if (probing || (this.down && !wasDown)) this.#probeAt = performance.now() + this.#pause()
      return { error, timedOut: !ended }
    } finally {
      if (lane === 'background') this.#background--
    }
  }

  #pause(): number {
    return this.#hung.size >= 2 * this.#concurrency ? HUNG_PROBE_MS : backoff(this.#probes++, MAX_PROBE_MS)
  }
}
