import { isDeepStrictEqual } from 'node:util'
import { deserialize, serialize } from 'node:v8'
import { within } from '../../base/timing.ts'
import type { Ledger } from './mail/ledger.ts'
import type { Mailbox } from './mail/mailbox.ts'

const SOURCE_MS = 30_000

export type Source<Value> = (save: { final: boolean }) => Value | PromiseLike<Value>

/** A value to save, and the version of the ledger that goes with it. */
export interface Snapshot<Value> {
  readonly value: Value
  readonly version: number
  /** Whether the value may show letters after `version`, because it could still change when they were applied or posted. */
  isTorn(): boolean
}

/** Takes one lease's snapshots, so that each agrees with its ledger on which letters it shows. */
export class Snapshots<Value> {
  source: Source<Value> | undefined
  readonly #lease: { value: Value }
  readonly #ledger: Ledger
  readonly #mailbox: Mailbox
  #count = 0

  constructor(lease: { value: Value }, ledger: Ledger, mailbox: Mailbox) {
    this.#lease = lease
    this.#ledger = ledger
    this.#mailbox = mailbox
  }

  /** The promise may be awaited later, or never. */
  take(final: boolean): Promise<Snapshot<Value>> {
    const number = ++this.#count
    const take = (): Promise<Snapshot<Value>> => this.#take(number, final)
    const snapshot = this.#mailbox.isInHandler ? Promise.resolve().then(take) : take()
    snapshot.catch(() => {})
    return snapshot
  }

  async #take(number: number, final: boolean): Promise<Snapshot<Value>> {
    const { source } = this
    const given = source ? source({ final }) : this.#lease.value
    const { version } = this.#ledger
    const value = isPromiseLike(given) ? await within(SOURCE_MS, 'The source', given) : given
    const isTorn = (): boolean => this.#ledger.version !== version
    if (isTorn()) return { value, version, isTorn }
    if (source && number === this.#count) this.#lease.value = value
    const needsCopy = final || version > 0 || this.#mailbox.hasHandler
    const copy = needsCopy || typeof value !== 'object' ? copyOf(value) : undefined
    return copy ? { ...copy, version, isTorn: () => false } : { value, version, isTorn }
  }
}

const isPromiseLike = <Value>(value: Value | PromiseLike<Value>): value is PromiseLike<Value> =>
  typeof Object(value).then === 'function'

/** Undefined for a value that a copy would not equal, such as an instance of the user's class. */
function copyOf<Value>(value: Value): { value: Value } | undefined {
  try {
    const copy = deserialize(serialize(value))
    return isDeepStrictEqual(copy, value) ? { value: copy } : undefined
  } catch {
    return undefined
  }
}
