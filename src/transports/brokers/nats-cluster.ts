import { once } from 'node:events'
import { connect, type Socket } from 'node:net'
import type * as Nats from '@nats-io/transport-node'
import { type Address, formatAddress } from '../../base/address.ts'
import { within } from '../../base/timing.ts'
import { type TlsOptions, tlsSettings } from '../../base/tls.ts'
import { addressOf } from '../../base/url.ts'
import { classify } from './nats-client.ts'
import { Rotation } from './rotation.ts'

export const NATS_PORT = 4222
const CONNECT_MS = 5000
const MAX_ADVERTISED = 64

export interface NatsNode extends Address {
  /** Undefined leaves it to the server whether to use TLS. */
  tls: TlsOptions | undefined
  /** The host of the given node through which this one was learned. */
  referrer?: string
}

/**
 * The nodes that were given and those that they advertise, and a connection to any one of them. The library's own
 * reconnect is off: with it, a rejected client certificate shows only as a timeout, and each try at a node that says
 * nothing leaves a socket open.
 */
export class NatsCluster {
  readonly #nats: typeof Nats
  readonly #login: Nats.NodeConnectionOptions
  readonly #seeds: readonly NatsNode[]
  readonly #rotation = new Rotation()
  #advertised: readonly NatsNode[] = []
  /** The library leaves its socket open when a node accepts and says nothing, so these must greet before it tries. */
  readonly #silent = new WeakSet<NatsNode>()

  constructor(nats: typeof Nats, login: Nats.NodeConnectionOptions, seeds: readonly NatsNode[]) {
    this.#nats = nats
    this.#login = login
    this.#seeds = seeds
  }

  /** The connection is closed when `signal` aborts. */
  connect(signal: AbortSignal): Promise<Nats.NatsConnection> {
    return this.#rotation.first([...this.#seeds, ...this.#advertised], signal, async (node) => {
      const connection = await this.#dial(node)
      if (signal.aborted) hangUp(connection)
      signal.throwIfAborted()
      signal.addEventListener('abort', () => hangUp(connection))
      void this.#learn(node, connection)
      return connection
    })
  }

  async #dial(node: NatsNode): Promise<Nats.NatsConnection> {
    if (this.#silent.has(node)) await greeting(node)
    this.#silent.delete(node)
    // The library hands all of these to Node, though its type names only some.
    const tls = node.tls && (tlsSettings(node.host, node.tls, node.referrer) as Nats.TlsOptions)
    const settings = { ...this.#login, servers: formatAddress(node), name: 'craftbus', timeout: CONNECT_MS }
    // Without reconnects the library has no queue for an outage.
    return this.#nats.connect({ ...settings, ...(tls && { tls }), reconnect: false }).catch((error) => {
      if (error instanceof this.#nats.TimeoutError) this.#silent.add(node)
      throw classify(error)
    })
  }

  async #learn(node: NatsNode, connection: Nats.NatsConnection): Promise<void> {
    const given = this.#seeds.map(formatAddress)
    const update = (): void => {
      const { connect_urls: hosts = [], tls_required, tls_available } = connection.info ?? {}
      const tls = node.tls ?? (tls_required || tls_available ? {} : undefined)
      const advertised = hosts
        .filter((host) => !given.includes(host) && URL.canParse(`nats://${host}`))
        .map((host) => ({
          ...addressOf(new URL(`nats://${host}`), NATS_PORT),
          tls,
          referrer: node.referrer ?? node.host,
        }))
      // A node that is shutting down, or cut off from the rest, advertises none.
      if (advertised.length > 0) this.#advertised = advertised.slice(0, MAX_ADVERTISED)
    }
    update()
    for await (const { type } of connection.status()) if (type === 'update') update()
  }
}

async function greeting({ host, port }: Address): Promise<void> {
  const socket = connect({ host, port }).unref()
  await within(CONNECT_MS / 2, 'Its greeting', once(socket, 'data')).finally(() => socket.destroy())
}

/** `close` waits for unsent bytes, for ever if the path has stalled, and the library has no public way not to. */
function hangUp(connection: Nats.NatsConnection): void {
  const { protocol } = connection as { protocol?: { transport?: { socket?: Socket } } }
  connection.close().catch(() => {})
  protocol?.transport?.socket?.destroy()
}
