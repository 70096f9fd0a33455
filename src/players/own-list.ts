import { randomBytes } from 'node:crypto'
import { CraftbusError } from '../base/errors.ts'
import type { MessageBus } from '../bus/message-bus.ts'
import { type Claim, type Claims, idOf, type Player, playerOf } from './claims.ts'
import { Gatherer } from './gatherer.ts'
import { MAX_PLAYERS, type Note, PLAYERS, type Row, rowOf, rowsInParts } from './notes.ts'

/** A list with players repeats its version this often, which spares every other directory asking whether it still runs. */
export const REPEAT_MS = 30_000

/** This server's players, and all that it tells the other directories. */
export class OwnList {
  /** False once a note could not be sent, until an `ask` has been. */
  isTold = true
  readonly states = new Gatherer((to) => this.say({ op: 'state' }, to))
  readonly lists = new Gatherer((to) => this.#sendList(to))
  readonly #bus: MessageBus
  readonly #claims: Claims
  readonly #unsent: () => void
  readonly #run = randomBytes(8).toString('hex')
  readonly #own = new Map<string, Claim>()
  /** For each player, the undo of the last `add`. */
  readonly #removers = new Map<string, () => void>()
  /** This tick's changes, which leave together. */
  readonly #changed = new Map<string, Player>()
  #version = 0
  #toldAllAt = -Infinity

  constructor(bus: MessageBus, claims: Claims, unsent: () => void) {
    this.#bus = bus
    this.#claims = claims
    this.#unsent = unsent
  }

  /** Returns the function that removes them, which does nothing once they have been added again. */
  add(uuid: string, name: string, data: string | undefined): () => void {
    const id = idOf(uuid)
    if (this.#own.size >= MAX_PLAYERS && !this.#own.has(id))
      throw new CraftbusError('INVALID_ARGUMENT', `A server can list at most ${MAX_PLAYERS} players`)
    const player = playerOf(uuid, name, this.#bus.serverId, data)
    const remove = (): void => {
      if (this.#removers.get(id) === remove) this.#set(player, undefined)
    }
    this.#removers.set(id, remove)
    this.#claim(player, performance.now())
    return remove
  }

  /** The claim keeps its turn, so it does not win the player back from a server that they have moved to. */
  setData(id: string, data: string | undefined): boolean {
    const claim = this.#own.get(id)
    if (!claim) return false
    const player = playerOf(claim.player.uuid, claim.player.name, claim.player.serverId, data)
    if (data !== claim.player.data) this.#set(player, { ...claim, player })
    return true
  }

  /** Another server's claim has come. One that is surely older must not win only because it was unknown here. */
  defend(id: string, rival: Claim): void {
    const own = this.#own.get(id)
    if (own && rival.since < own.since && this.#claims.best(id) === own && rival.turn >= own.turn)
      this.#claim(own.player, own.since, rival.turn)
  }

  repeatState(): void {
    if (this.#own.size > 0 && performance.now() - this.#toldAllAt >= REPEAT_MS) this.say({ op: 'state' })
  }

  /** To one member, or else to all. */
  say(note: Omit<Note, 'run' | 'version'>, to?: string): void {
    const bus = this.#bus
    const payload = JSON.stringify({ ...note, run: this.#run, version: this.#version })
    if (to === undefined) this.#toldAllAt = performance.now()
    // A bus that is not registered would log each one, and says `ready` when it is.
    if (bus.registered && (to === undefined ? bus.publish(PLAYERS, payload) : bus.send(to, PLAYERS, payload))) return
    this.isTold = false
    this.#unsent()
  }

  close(): void {
    for (const { player } of this.#own.values()) this.#set(player, undefined)
    this.#flush()
    this.states.close()
    this.lists.close()
  }

  #claim(player: Player, since: number, above = this.#claims.best(idOf(player.uuid))?.turn ?? 0): void {
    this.#set(player, { player, since, turn: above + 1 })
  }

  #set(player: Player, claim: Claim | undefined): void {
    const id = idOf(player.uuid)
    const old = this.#own.get(id)
    if (claim) this.#own.set(id, claim)
    else for (const byId of [this.#own, this.#removers]) byId.delete(id)
    if (this.#changed.size === 0) queueMicrotask(() => this.#flush())
    this.#changed.set(id, player)
    this.#claims.replace(id, old, claim)
  }

  #flush(): void {
    if (this.#changed.size === 0) return
    const rows = Array.from(this.#changed, ([id, { uuid }]): Row => {
      const claim = this.#own.get(id)
      return claim ? rowOf(claim) : [uuid]
    })
    this.#changed.clear()
    for (const part of rowsInParts(rows)) {
      this.#version++
      this.say({ op: 'change', rows: part })
    }
  }

  #sendList(to: string | undefined): void {
    this.#flush()
    const parts = rowsInParts(Array.from(this.#own.values(), rowOf))
    for (const [part, rows] of parts.entries()) this.say({ op: 'list', rows, part, parts: parts.length }, to)
  }
}
