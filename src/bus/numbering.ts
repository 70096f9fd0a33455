import { randomBytes } from 'node:crypto'
import { encodedSize, Message, writeMessage } from '../message/message.ts'
import { GOODBYE, HEARTBEAT, REPLY, SHARED_ID } from '../message/reserved.ts'
import { withTrailer } from '../message/trailer.ts'

/** The sending half of tracking: the trailers of one run. */
export class Numbering {
  readonly instance = randomBytes(8).toString('hex')
  readonly #serverId: string
  #sequence = 0

  constructor(serverId: string) {
    this.#serverId = serverId
  }

  /** The number is spent even if nothing can carry the message, so that receivers learn of the loss. */
  encode(message: Message, size: number): Uint8Array {
    // A reply goes to one member, and the rest must not take it for lost.
    if (message.type === REPLY || message.origin !== this.#serverId) return writeMessage(message, size)
    return withTrailer(message, size, { instance: this.instance, sequence: ++this.#sequence })
  }

  heartbeat(sharesId: boolean): Uint8Array {
    return this.#repeat(new Message(HEARTBEAT, this.#serverId, sharesId ? SHARED_ID : ''))
  }

  goodbye(): Uint8Array {
    return this.#repeat(new Message(GOODBYE, this.#serverId))
  }

  #repeat(message: Message): Uint8Array {
    return withTrailer(message, encodedSize(message), { instance: this.instance, sequence: this.#sequence })
  }
}
