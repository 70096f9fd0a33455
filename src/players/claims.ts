export interface Player {
  readonly uuid: string
  readonly name: string
  readonly serverId: string
  /** A short text from their server, such as "vanished". */
  readonly data?: string
}

/** One server's word that it has a player. Its `turn` is above that of every claim to them that the server knew of. */
export interface Claim {
  readonly player: Player
  readonly turn: number
  /** By this machine's clock. For another's claim it is the latest time that it can have been made. */
  readonly since: number
}

/** Gets a player as they were and as they are. One of the two may be missing. */
type Changed = (id: string, before: Player | undefined, after: Player | undefined) => void

export const idOf = (uuid: string): string => uuid.toLowerCase().replaceAll('-', '')

export function playerOf(uuid: string, name: string, serverId: string, data: string | undefined): Player {
  return Object.freeze({ uuid, name, serverId, ...(data !== undefined && { data }) })
}

/** Every member ranks claims alike, whatever order they came in. */
const byRank = (a: Claim, b: Claim): number => b.turn - a.turn || (a.player.serverId < b.player.serverId ? -1 : 1)

/** Who is where: for each player, the best of the claims to them. */
export class Claims {
  readonly #byId = new Map<string, readonly Claim[]>()
  readonly #idsByName = new Map<string, Set<string>>()
  readonly #changed: Changed
  #closed = false

  constructor(changed: Changed) {
    this.#changed = changed
  }

  get size(): number {
    return this.#byId.size
  }

  get closed(): boolean {
    return this.#closed
  }

  best(id: string): Claim | undefined {
    return this.#byId.get(id)?.[0]
  }

  find(uuidOrName: string): Player | undefined {
    const namesakes = Array.from(this.#idsByName.get(uuidOrName.toLowerCase()) ?? [], (id) => this.best(id)?.player)
    return this.best(idOf(uuidOrName))?.player ?? namesakes.find((each) => each?.name === uuidOrName) ?? namesakes[0]
  }

  players(): Player[] {
    return Array.from(this.#byId.values(), ([best]) => (best as Claim).player)
  }

  /** Puts one claim in the place of another to the same player. Either may be missing. */
  replace(id: string, old: Claim | undefined, next: Claim | undefined): void {
    if (this.#closed) return
    const before = this.best(id)?.player
    const claims = (this.#byId.get(id) ?? []).filter((claim) => claim !== old).concat(next ?? [])
    if (claims.length > 0) this.#byId.set(id, claims.sort(byRank))
    else this.#byId.delete(id)
    const after = claims[0]?.player
    if (before?.name !== after?.name) this.#rename(id, before?.name.toLowerCase(), after?.name.toLowerCase())
    if (before?.serverId !== after?.serverId || before?.data !== after?.data) this.#changed(id, before, after)
  }

  /** It is empty from here on, even if a listener closes it halfway through a list. */
  close(): void {
    this.#closed = true
    this.#byId.clear()
    this.#idsByName.clear()
  }

  #rename(id: string, from: string | undefined, to: string | undefined): void {
    const sharing = from === undefined ? undefined : this.#idsByName.get(from)
    if (sharing?.delete(id) && sharing.size === 0) this.#idsByName.delete(from as string)
    if (to !== undefined) this.#idsByName.set(to, (this.#idsByName.get(to) ?? new Set<string>()).add(id))
  }
}
