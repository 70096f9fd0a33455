import { within } from '../../base/timing.ts'
import type { Subscription, Write } from '../../bus/transport.ts'
import { Message } from '../../message/message.ts'
import { packAddressed, WRITING, WRITTEN } from '../../message/reserved.ts'

/** A save waits this long at most for the relay to know of the save. */
const TELL_MS = 250

/** Tells the relay of each save's start and end, so that it can announce the key of a member that dies in between. */
export class Saves {
  /** The `craftbus:writing` of each save that has not ended. A relay that does not know this member is sent them again. */
  readonly running = new Set<Message>()
  readonly #link: Pick<Subscription, 'connected' | 'send'>
  readonly #ping: () => Promise<void>
  #lastId = 0
  /** Saves that begin together share a ping. */
  #nextPong: Promise<void> | undefined

  constructor(link: Pick<Subscription, 'connected' | 'send'>, ping: () => Promise<void>) {
    this.#link = link
    this.#ping = ping
  }

  /** Undefined if the notice of the save's start could not be sent. */
  begin({ type, origin, payload }: Message): Write | undefined {
    const packed = packAddressed({ to: '', type, id: String(++this.#lastId), payload })
    const writing = new Message(WRITING, origin, packed)
    if (this.#link.send(writing, 'handled') !== 'sent') return undefined
    this.running.add(writing)
    if (this.#link.connected) this.#nextPong ??= this.#pingSoon()
    return {
      told: this.#nextPong,
      announce: () => {
        this.running.delete(writing)
        return this.#link.send(new Message(WRITTEN, origin, packed), 'handled')
      },
    }
  }

  async #pingSoon(): Promise<void> {
    await Promise.resolve()
    this.#nextPong = undefined
    await within(TELL_MS, 'Telling the relay', this.#ping()).catch(() => {})
  }
}
