import type { Player } from './claims.ts'

export interface DirectoryEvents {
  join: [Player]
  /** `from` is the server that the player was on. */
  move: [Player & { readonly from: string }]
  leave: [Player]
  /** The player's `data` has changed, and their server has not. */
  change: [Player]
}

type Emit = <Event extends keyof DirectoryEvents>(event: Event, ...value: DirectoryEvents[Event]) => void

/** From Minecraft 1.20.2, the old server sees a switch's quit before the new server sees its join. */
const SWITCH_MS = 3000

/** Turns changes in the directory into events. A leave is held back, in case a join on another server makes it a move. */
export class Movements {
  readonly #emit: Emit
  readonly #leaving = new Map<string, { player: Player; timer: NodeJS.Timeout }>()

  constructor(emit: Emit) {
    this.#emit = emit
  }

  changed(id: string, before: Player | undefined, after: Player | undefined): void {
    const from = before ?? this.#stopLeaving(id)
    if (from && !after) {
      const timer = setTimeout(() => this.#emit('leave', this.#stopLeaving(id) as Player), SWITCH_MS).unref()
      this.#leaving.set(id, { player: from, timer })
    } else if (from && after && from.serverId !== after.serverId) this.#emit('move', { ...after, from: from.serverId })
    else if (before && after) this.#emit('change', after)
    else if (after) {
      if (from) this.#emit('leave', from)
      this.#emit('join', after)
    }
  }

  close(): void {
    for (const id of this.#leaving.keys()) this.#stopLeaving(id)
  }

  #stopLeaving(id: string): Player | undefined {
    const leaving = this.#leaving.get(id)
    clearTimeout(leaving?.timer)
    this.#leaving.delete(id)
    return leaving?.player
  }
}
