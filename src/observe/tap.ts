import type { Observers } from '../relay/observers.ts'
import { type TapFilter, Watcher } from './watcher.ts'

export const MAX_TAPS = 16
/** Held for a tap that reads slowly. Events past it are counted, not kept. */
const MAX_BACKLOG_BYTES = 1024 * 1024
/** More than anyone can read, and few enough that watching a flood does not slow the relay. */
const MAX_EVENTS_PER_SECOND = 2000

/** One live view, as lines of JSON. It is in `open`, and watches, only while its stream is open. */
export class Tap {
  readonly stream: ReadableStream<Uint8Array>
  readonly #watcher: Watcher
  readonly #open: Set<Tap>
  #output!: ReadableStreamDefaultController<Uint8Array>

  constructor(observers: Observers, filter: TapFilter, open: Set<Tap>) {
    this.#open = open.add(this)
    this.stream = new ReadableStream<Uint8Array>(
      {
        start: (output) => {
          this.#output = output
        },
        cancel: () => this.#stop(),
      },
      { highWaterMark: MAX_BACKLOG_BYTES, size: (line) => line.length },
    )
    const hasRoom = (): boolean => (this.#output.desiredSize ?? 0) > 0
    this.#watcher = new Watcher(observers, filter, {
      eventsPerSecond: MAX_EVENTS_PER_SECOND,
      hasRoom,
      write: (line) => this.#write(JSON.stringify(line)),
      // An empty line shows that the relay is still there.
      tick: () => hasRoom() && this.#write(''),
    })
    this.#write('')
  }

  close(): void {
    this.#stop()
    this.#output.close()
  }

  #write(line: string): void {
    this.#output.enqueue(Buffer.from(`${line}\n`))
  }

  #stop(): void {
    this.#watcher.close()
    this.#open.delete(this)
  }
}
