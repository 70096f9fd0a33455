/** Longer than any name that a proxy accepts. */
const MAX_NAME_LENGTH = 64

export interface Login {
  readonly backend: unknown
  readonly inWorld: boolean
}

/** One player's open connections, oldest first. To switch servers, a proxy opens the next before it closes the last. */
export class Player {
  readonly logins: Login[] = []

  /** Whether this connection is about to be closed without notice, as far as can be seen from here. */
  isLeaving({ backend }: Login): boolean {
    return this.logins.length > 1 && this.logins.at(-1)?.backend !== backend
  }

  get inWorld(): boolean {
    return this.logins.some((login) => login.inWorld)
  }
}

/** The players of one relay, by the name in their Login Start. */
export class Players {
  readonly #byName = new Map<string, Player>()

  /** `leave` takes the login off its player. */
  join(name: string, login: Login): { name: string; player: Player; leave(): void } {
    const key = name.slice(0, MAX_NAME_LENGTH)
    const player = this.#byName.get(key) ?? new Player()
    this.#byName.set(key, player)
    player.logins.push(login)
    const leave = (): void => {
      player.logins.splice(player.logins.indexOf(login), 1)
      if (player.logins.length === 0) this.#byName.delete(key)
    }
    return { name: key, player, leave }
  }
}
