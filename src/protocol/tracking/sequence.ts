/** Past this, the oldest hole is forgotten, and a message that would have filled it counts as a duplicate. */
const MAX_HOLES = 4096

interface Hole {
  from: number
  to: number
  /** When it was noticed. Infinity once it has been reported. */
  since: number
}

/** Which of one sender's numbers have arrived. */
export class Sequence {
  #highest = 0
  readonly #holes: Hole[] = []
  #forgotUnreported = false

  get hasUnreported(): boolean {
    return this.#forgotUnreported || Number.isFinite(this.#holes.at(-1)?.since)
  }

  /** Notes that every number up to `last` was given out. */
  expect(last: number, now: number): void {
    if (last <= this.#highest) return
    this.#holes.push({ from: this.#highest + 1, to: last, since: now })
    this.#highest = last
    this.#trim()
  }

  /** Notes an arrival. False for a duplicate. */
  accept(number: number, now: number): boolean {
    if (number > this.#highest) {
      this.expect(number - 1, now)
      this.#highest = number
      return true
    }
    const index = this.#holes.findLastIndex((hole) => hole.from <= number)
    const hole = this.#holes[index]
    if (!hole || number > hole.to) return false
    const sides = [
      { ...hole, to: number - 1 },
      { ...hole, from: number + 1 },
    ]
    this.#holes.splice(index, 1, ...sides.filter(({ from, to }) => from <= to))
    this.#trim()
    return true
  }

  /**
   * If a hole noticed by `deadline` is still open, returns the lowest missing number not yet reported. All open
   * holes then count as reported, since one re-read covers them.
   */
  takeOverdue(deadline: number): number | undefined {
    const overdue = this.#holes.find((hole) => hole.since <= deadline)
    if (!overdue && !this.#forgotUnreported) return undefined
    this.#forgotUnreported = false
    for (const hole of this.#holes) hole.since = Number.POSITIVE_INFINITY
    return overdue?.from ?? this.#highest
  }

  #trim(): void {
    if (this.#holes.length > MAX_HOLES && Number.isFinite(this.#holes.shift()?.since)) this.#forgotUnreported = true
  }
}
