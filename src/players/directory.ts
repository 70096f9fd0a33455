import { EventEmitter } from 'node:events'
import { CraftbusError } from '../base/errors.ts'
import type { Logger } from '../base/logger.ts'
import { clip, printable } from '../base/text.ts'
import type { RequestOptions } from '../bus/asking.ts'
import type { MessageBus } from '../bus/message-bus.ts'
import type { Topic } from '../bus/topic.ts'
import { Claims, idOf, type Player } from './claims.ts'
import { Exchange } from './exchange.ts'
import { type DirectoryEvents, Movements } from './movements.ts'

const MAX_LENGTH = 64
const MAX_DATA_LENGTH = 256

/** Who is online, and where. Each server adds its own players, and every directory knows them all. */
export class PlayerDirectory extends EventEmitter<DirectoryEvents> {
  /** @internal */
  readonly logger: Logger
  readonly #bus: MessageBus
  readonly #claims: Claims
  readonly #movements: Movements
  readonly #exchange: Exchange

  constructor(bus: MessageBus) {
    super()
    if (!bus.track) throw new CraftbusError('INVALID_ARGUMENT', 'A player directory needs a bus without track: false')
    this.logger = bus.logger
    this.#bus = bus
    this.#movements = new Movements((event, ...[player]) => this.closed || bus.emitOn(this, event, player))
    this.#claims = new Claims((id, before, after) => this.#movements.changed(id, before, after))
    this.#exchange = new Exchange(bus, this.#claims)
  }

  /** @internal */
  get closed(): boolean {
    return this.#claims.closed
  }

  /** This server has the player, until the returned function is called. */
  add({ uuid, name, data }: { uuid: string; name: string; data?: string | undefined }): () => void {
    if (this.closed) throw new CraftbusError('CLOSED', 'The player directory is closed')
    return this.#exchange.own.add(requireText('uuid', uuid), requireText('name', name), requireData(data))
  }

  /** Changes the `data` of a player whom this server has added. False if it has not. */
  setData(uuid: string, data: string | undefined): boolean {
    return this.#exchange.own.setData(idOf(requireText('uuid', uuid)), requireData(data))
  }

  /** By UUID, with or without dashes, or by name in any case. Of names that differ only in case, an exact one wins. */
  find(player: string): Player | undefined {
    return this.#claims.find(String(player))
  }

  list(): Player[] {
    return this.#claims.players()
  }

  count(): number {
    return this.#claims.size
  }

  /** To the subscribers on the player's server, which may be this one. False if they are offline. */
  send(player: string, type: string, payload?: string | null): boolean
  send<Input>(player: string, topic: Topic<Input, unknown>, value: NoInfer<Input>): boolean
  send(player: string, subject: string | Topic, value?: unknown): boolean {
    const serverId = this.find(player)?.serverId
    return serverId !== undefined && this.#bus.send(serverId, subject as Topic, value)
  }

  /** Asks the player's server, which may be this one. Rejects with `NOT_ONLINE` if they are offline. */
  request(player: string, type: string, payload?: string | null, options?: RequestOptions): Promise<string>
  request<Input, Reply>(
    player: string,
    topic: Topic<Input, unknown, unknown, Reply>,
    value: NoInfer<Input>,
    options?: RequestOptions,
  ): Promise<Reply>
  async request(player: string, subject: string | Topic, value?: unknown, options?: RequestOptions): Promise<unknown> {
    const serverId = this.find(player)?.serverId
    if (serverId !== undefined) return this.#bus.request(serverId, subject as Topic, value, options)
    throw new CraftbusError('NOT_ONLINE', printable(`${clip(String(player), MAX_LENGTH)} is not online`))
  }

  /** Removes this server's players, and forgets the rest. Call it before `bus.unregister()`. */
  close(): void {
    if (this.closed) return
    this.#claims.close()
    this.#movements.close()
    this.#exchange.close()
  }
}

function requireText(field: string, text: string): string {
  if (typeof text === 'string' && text !== '' && text.length <= MAX_LENGTH) return text
  throw new CraftbusError('INVALID_ARGUMENT', `A player's ${field} must be a string of 1 to ${MAX_LENGTH} characters`)
}

function requireData(data: string | undefined): string | undefined {
  if (data === undefined || (typeof data === 'string' && data.length <= MAX_DATA_LENGTH)) return data
  throw new CraftbusError(
    'INVALID_ARGUMENT',
    `A player's data must be a string of at most ${MAX_DATA_LENGTH} characters`,
  )
}
