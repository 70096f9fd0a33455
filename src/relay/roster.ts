import type { News } from '../protocol/link/control.ts'

/** Keeps a frame under its limit, however the names are escaped. */
const FRAME_CHARACTERS = 16 * 1024

/** The names of one channel's tracked members, wherever they are. Its changes go in the stream. */
export class Roster {
  readonly #names: Set<string>
  /** The members of the relay before this one, which count as here until they have had time to return. */
  #expected: Set<string> | undefined
  readonly #isHere: (name: string) => boolean
  readonly #tell: (news: News) => void

  constructor(expected: string[], isHere: (name: string) => boolean, tell: (news: News) => void) {
    this.#names = new Set(expected)
    this.#expected = new Set(expected)
    this.#isHere = isHere
    this.#tell = tell
  }

  get names(): string[] {
    return [...this.#names]
  }

  get settled(): boolean {
    return !this.#expected
  }

  /** In parts that each fit a frame. */
  *parts(): Generator<string[]> {
    let part: string[] = []
    let length = 0
    for (const name of this.#names) {
      part.push(name)
      length += name.length + 1
      if (length < FRAME_CHARACTERS) continue
      yield part
      part = []
      length = 0
    }
    if (part.length > 0) yield part
  }

  recount(name: string): void {
    const isHere = this.#isHere(name)
    this.#expected?.delete(name)
    if (isHere === this.#names.has(name)) return
    if (isHere) this.#names.add(name)
    else this.#names.delete(name)
    this.#tell({ op: 'members', left: isHere ? [] : [name], joined: isHere ? [name] : [] })
  }

  settle(): void {
    for (const name of this.#expected ?? []) this.recount(name)
    this.#expected = undefined
    this.#tell({ op: 'members', left: [], joined: [], settled: true })
  }
}
