export const GATHER_MS = 500
/** More askers than this get one message for everyone. */
const MAX_DIRECT = 8

/** Answers a lone asker at once and a crowd together, so that a fleet's start does not cost the square of its size. */
export class Gatherer {
  /** With no `to`, it is for everyone. */
  readonly #answer: (to?: string) => void
  readonly #waiting = new Set<string>()
  #timer: NodeJS.Timeout | undefined

  constructor(answer: (to?: string) => void) {
    this.#answer = answer
  }

  askedBy(serverId: string): void {
    this.#waiting.add(serverId)
    if (!this.#timer) this.#answerAll()
  }

  close(): void {
    clearTimeout(this.#timer)
  }

  #answerAll(): void {
    const askers = [...this.#waiting]
    this.#waiting.clear()
    this.#timer = askers.length > 0 ? setTimeout(() => this.#answerAll(), GATHER_MS).unref() : undefined
    if (askers.length > MAX_DIRECT) this.#answer()
    else for (const asker of askers) this.#answer(asker)
  }
}
