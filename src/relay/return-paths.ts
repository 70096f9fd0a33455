import { LRUCache } from 'lru-cache'
import { REPLY, REQUEST } from '../message/reserved.ts'
import type { Envelope, Receiver, Source } from './envelope.ts'

const MAX_ASKERS = 16_384
const MAX_ID_LENGTH = 256

/** Remembers where each member's requests come in, so that replies go only there. */
export class ReturnPaths {
  readonly #receivers: ReadonlySet<Receiver>
  readonly #byAsker = new LRUCache<string, Source[]>({ maxSize: MAX_ASKERS, sizeCalculation: () => 1 })

  constructor(receivers: ReadonlySet<Receiver>) {
    this.#receivers = receivers
  }

  /** Everyone, but for a reply whose way back is known. */
  receiversFor({ label, from }: Envelope): Iterable<Receiver> {
    if (!label?.addressed || from === 'client') return this.#receivers
    const { type, origin } = label.message
    if (type === REQUEST && origin.length <= MAX_ID_LENGTH) {
      const known: Source[] = this.#pathsTo(origin)
      if (!known.includes(from)) this.#byAsker.set(origin, [...known, from])
    }
    const paths = type === REPLY ? this.#pathsTo(label.addressed.to) : []
    return paths.length > 0 ? paths : this.#receivers
  }

  #pathsTo(asker: string): Receiver[] {
    const paths = this.#byAsker.get(asker) ?? []
    return paths.filter((source): source is Receiver => this.#receivers.has(source as Receiver))
  }
}
