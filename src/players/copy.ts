import type { Claim } from './claims.ts'
import { claimOf, MAX_PLAYERS, type Note, type Row } from './notes.ts'

export type Replace = (id: string, old: Claim | undefined, next: Claim | undefined) => void

/** What is known here of another directory's list. */
export class Copy {
  /** It is dropped then, unless its directory has spoken. */
  dropAt = Infinity
  wantedAt = -Infinity
  heardAt = -Infinity
  readonly #serverId: string
  readonly #replace: Replace
  readonly #claims = new Map<string, Claim>()
  #version = 0
  #latest = 0
  #arriving: { version: number; parts: Map<number, Row[]> } | undefined

  constructor(serverId: string, replace: Replace) {
    this.#serverId = serverId
    this.#replace = replace
  }

  get isBehind(): boolean {
    return this.#version < this.#latest
  }

  get isEmpty(): boolean {
    return this.#claims.size === 0
  }

  hear(note: Required<Note>): void {
    const { op, version, rows } = note
    this.dropAt = Infinity
    this.heardAt = performance.now()
    this.#latest = Math.max(this.#latest, version)
    if (op === 'list' && version > this.#version) this.#takePart(note)
    else if (op === 'change' && version === this.#version + 1) {
      this.#version = version
      for (const row of rows) this.#set(...claimOf(row, this.#serverId))
    }
  }

  clear(): void {
    for (const id of this.#claims.keys()) this.#set(id, undefined)
  }

  #takePart({ version, rows, part, parts }: Required<Note>): void {
    if (this.#arriving?.version !== version) this.#arriving = { version, parts: new Map() }
    const arrived = this.#arriving.parts.set(part, rows)
    if (arrived.size < parts) return
    this.#arriving = undefined
    this.#version = version
    const list = new Map([...arrived.values()].flat().map((row) => claimOf(row, this.#serverId)))
    for (const id of this.#claims.keys()) if (!list.has(id)) this.#set(id, undefined)
    for (const [id, claim] of list) this.#set(id, claim)
  }

  #set(id: string, claim: Claim | undefined): void {
    const old = this.#claims.get(id)
    if (!old && this.#claims.size >= MAX_PLAYERS) return
    if (claim) this.#claims.set(id, claim)
    else this.#claims.delete(id)
    this.#replace(id, old, claim)
  }
}
