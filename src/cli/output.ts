import { constants, openSync, write } from 'node:fs'
import { isatty } from 'node:tty'

/** Held while nothing reads. Later lines are dropped, because waiting would freeze every player. */
const MAX_UNWRITTEN_BYTES = 4 * 1024 * 1024
const RETRY_MS = { full: 20, failed: 1000 }
/** For the last lines to be written. */
const EXIT_MS = 3000
const STUCK_MS = 1000

type StreamName = 'stdout' | 'stderr'

/** A standard stream that its writer never waits for. */
export class Output {
  /** Called once all that was held has been written, so that a report stands where the lines are missing. */
  onDropped: (lines: number) => void = () => {}
  readonly #fd: number
  #waiting: string[] = []
  #unwrittenBytes = 0
  #dropped = 0
  #writingSince: number | undefined

  constructor(stream: StreamName) {
    this.#fd = nonBlocking(stream)
  }

  /** Whether the system is holding a write, though it was asked not to. */
  get isStuck(): boolean {
    return this.#writingSince !== undefined && performance.now() - this.#writingSince > STUCK_MS
  }

  write(line: string): void {
    if (this.#dropped > 0 || this.#unwrittenBytes >= MAX_UNWRITTEN_BYTES) {
      this.#dropped++
      return
    }
    const idle = this.#unwrittenBytes === 0
    this.#waiting.push(line)
    this.#unwrittenBytes += Buffer.byteLength(line)
    if (idle) this.#next()
  }

  #next(): void {
    const bytes = Buffer.from(this.#waiting.join(''))
    this.#waiting = []
    if (bytes.length > 0) this.#send(bytes)
    else if (this.#dropped > 0) {
      const lines = this.#dropped
      this.#dropped = 0
      this.onDropped(lines)
    }
  }

  #send(bytes: Buffer): void {
    this.#writingSince = performance.now()
    write(this.#fd, bytes, (error, written) => {
      this.#writingSince = undefined
      if (error?.code === 'EAGAIN') setTimeout(() => this.#send(bytes), RETRY_MS.full)
      // A full disk or a named pipe with no reader may recover, but no exit should wait for that.
      else if (error) setTimeout(() => this.#send(bytes), RETRY_MS.failed).unref()
      else {
        this.#unwrittenBytes -= written
        if (written < bytes.length) this.#send(bytes.subarray(written))
        else this.#next()
      }
    })
  }
}

/** Lets the process end by itself, and ends it if unread output or anything else holds it open. */
export function exitSoon(outputs: readonly Output[]): void {
  setTimeout(() => {
    // process.exit waits for the thread that is making the write.
    if (outputs.some((output) => output.isStuck)) process.kill(process.pid, 'SIGKILL')
    process.exit()
  }, EXIT_MS).unref()
}

/** A descriptor whose writes fail with EAGAIN instead of waiting, where the system offers one. */
function nonBlocking(stream: StreamName): number {
  // Node makes a pipe or a socket non-blocking when its stream is first used. It leaves a terminal blocking.
  const { fd } = process[stream]
  if (!isatty(fd)) return fd
  try {
    return openSync(`/dev/${stream}`, constants.O_WRONLY | constants.O_NONBLOCK | constants.O_NOCTTY)
  } catch {
    return fd
  }
}
