import { BUILT_IN_IDS } from '../../protocol/versions.ts'
import type { Client } from './server.ts'

/** Held for a player who has stopped reading, before messages go through another. */
const MAX_BACKLOG_BYTES = 4 * 1024 * 1024

export interface PlayerEvents {
  /** Runs `work` so that a fault in it does not reach the server. */
  contain(work: () => void): void
  speaksAsClaimed(): boolean
  message(channel: string, data: Buffer): void
  /** `canCarry` has changed. */
  changed(): void
}

/** One client of a Node backend, as a carrier. */
export class PlayerConnection {
  readonly #client: Client
  readonly #events: PlayerEvents
  readonly #undo: (() => void)[] = []
  #inWorld: boolean
  #backlog = 0
  #strayOpening = false

  constructor(client: Client, inWorld: boolean, events: PlayerEvents) {
    this.#client = client
    this.#inWorld = inWorld
    this.#events = events
    this.#listen(
      'custom_payload',
      ({ channel, data }: { channel: string; data: Buffer }) => this.#trusted && events.message(channel, data),
    )
    // A PROXY header, which a relay passes unread. minecraft-protocol skips over it, into whatever is hidden there.
    if (client.state === 'handshaking') {
      client.once('packet', (_, { name }) => {
        this.#strayOpening = name !== 'set_protocol'
      })
    }
    this.#listen('state', () => this.#setInWorld(false))
    this.#listen('end', () => this.#setInWorld(false))
    // No event follows the application's play Login, and Velocity would hand the player anything sent before it.
    this.#after('write', (name) => {
      if (name === 'login' || name === 'start_configuration') this.#setInWorld(name === 'login')
    })
    this.#after('writeRaw', (packet) => {
      if (
        !this.#inWorld &&
        client.state === 'play' &&
        (packet as Buffer)[0] === BUILT_IN_IDS.get(this.protocol)?.playLogin
      ) {
        this.#setInWorld(true)
      }
    })
  }

  get protocol(): number {
    return this.#client.protocolVersion
  }

  get canCarry(): boolean {
    return this.#inWorld && this.#trusted && !this.#client.ended && this.#client.serializer.writable
  }

  send(channel: string, data: Buffer): boolean {
    if (!this.canCarry) return false
    if (this.#client.serializer.writableLength === 0) this.#backlog = 0
    if (this.#backlog > MAX_BACKLOG_BYTES) return false
    this.#backlog += data.length
    this.#client.write('custom_payload', { channel, data })
    return true
  }

  release(): void {
    for (const undo of this.#undo.splice(0)) undo()
  }

  /** Whether the relay saw the same packets on this connection as the server does. */
  get #trusted(): boolean {
    return !this.#strayOpening && this.#events.speaksAsClaimed()
  }

  #setInWorld(inWorld: boolean): void {
    if (this.#inWorld === inWorld || this.#undo.length === 0) return
    this.#inWorld = inWorld
    this.#events.changed()
  }

  #listen(event: string, listener: (packet: never) => void): void {
    const contained = (packet: unknown): void => this.#events.contain(() => listener(packet as never))
    this.#client.on(event, contained)
    this.#undo.push(() => this.#client.off(event, contained))
  }

  #after(method: 'write' | 'writeRaw', watcher: (first: unknown) => void): void {
    const client = this.#client as unknown as Record<typeof method, (...args: unknown[]) => void>
    const original = client[method]
    const wrapper = (...args: unknown[]): void => {
      original.apply(client, args)
      this.#events.contain(() => watcher(args[0]))
    }
    client[method] = wrapper
    // If another plugin has wrapped ours since, ours stays in place and does nothing.
    this.#undo.push(() => {
      if (client[method] === wrapper) client[method] = original
    })
  }
}
