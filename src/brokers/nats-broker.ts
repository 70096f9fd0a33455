import { once } from 'node:events'
import { connect } from 'node:net'
import type * as Nats from '@nats-io/transport-node'
import { parseAddress } from '../base/address.ts'
import { CraftbusError, reasonOf } from '../base/errors.ts'
import { requirePeer } from '../base/peer-package.ts'
import { growth, within } from '../base/timing.ts'
import { refusingBadCertificate } from '../base/tls.ts'
import { parseUrl, withoutSecrets } from '../base/url.ts'
import { MAX_UNSENT_BYTES } from '../bus/connection.ts'
import type { Transport } from '../bus/transport.ts'
import { type BrokerClient, type BrokerEvents, type BrokerOptions, brokerTransport } from './broker.ts'

export interface NatsOptions extends BrokerOptions {
  /** The contents of a `.creds` file. */
  credentials?: string | Uint8Array | undefined
}

/** After this much, a ping asks the server to confirm that it has it. The client library keeps no such count. */
const CONFIRM_BYTES = 1024 * 1024
const CONNECT_MS = 5000
const NATS_PORT = 4222

export function natsBroker(urls: string, options: NatsOptions): Transport {
  const targets = String(urls)
    .split(/,\s*(?=\w+:\/\/)/)
    .map((url) => parseUrl("NATS's address", url, ['nats', 'tls']))
  const nats = requirePeer<typeof Nats>('@nats-io/transport-node', 'NATS')
  const first = targets[0] as URL
  const [user, pass] = [first.username, first.password].map(decodeURIComponent)
  const tls = Object.entries(options.tls ?? {}).flatMap(([name, pem]) => (pem ? [[name, pem.toString()]] : []))
  const settings: Nats.NodeConnectionOptions = {
    servers: targets.map(({ host }) => host),
    ...(pass ? { user, pass } : user && { token: user }),
    ...(options.credentials && { authenticator: nats.credsAuthenticator(Buffer.from(options.credentials)) }),
    ...((options.tls || first.protocol === 'tls:') && { tls: Object.fromEntries(tls) }),
    name: 'craftbus',
    // Without reconnects the client has no queue for an outage.
    reconnect: false,
    timeout: CONNECT_MS,
  }
  const peer = `NATS at ${targets.map(withoutSecrets).join(', ')}`
  // The client library leaves its socket open when a server accepts and says nothing. After one such timeout it is not
  // asked again until a server greets.
  let silent = false
  const dial = async (): Promise<Nats.NatsConnection> => {
    if (silent) await Promise.any(targets.map(greeting)).catch(({ errors }) => Promise.reject(errors[0]))
    silent = false
    return nats.connect(settings).catch((error) => {
      silent = error instanceof nats.TimeoutError
      throw error
    })
  }
  return brokerTransport(peer, options, (events) => natsClient(dial(), events))
}

async function greeting({ host }: URL): Promise<void> {
  const socket = connect(parseAddress(host, NATS_PORT)).unref()
  await within(CONNECT_MS / 2, 'Its greeting', once(socket, 'data')).finally(() => socket.destroy())
}

function classify(error: unknown): unknown {
  const reason = reasonOf(error)
  const refused = /authorization|authentication|permissions violation|does not support/i.test(reason)
  return refused ? new CraftbusError('REFUSED', `NATS refused: ${reason}`) : refusingBadCertificate(error)
}

function natsClient(connecting: Promise<Nats.NatsConnection>, events: BrokerEvents): BrokerClient {
  const subscriptions = new Map<string, Nats.Subscription>()
  const lost = (error: unknown): void => events.lost(classify(error))
  let connection: Nats.NatsConnection
  const bytes = { sent: 0, asked: 0, confirmed: 0 }
  let pongs = 0
  const ping = async (): Promise<void> => {
    const { sent } = bytes
    bytes.asked = sent
    await connection.flush()
    bytes.confirmed = sent
    pongs++
  }
  const watch = async (): Promise<void> => {
    // The server reports a forbidden publish only here.
    for await (const status of connection.status()) {
      if (status.type === 'error' && /publish/i.test(status.error.message)) lost(status.error)
    }
  }
  return {
    opened: connecting.then(
      (opened) => {
        connection = opened
        void connection.closed().then((error) => lost(error || new Error('the connection closed')))
        watch().catch(lost)
      },
      (error) => Promise.reject(classify(error)),
    ),
    subscribe: async (subject) => {
      const callback = (error: Error | null, message: Nats.Msg): void => {
        if (!error) events.message(subject, message.data)
      }
      const known = subscriptions.get(subject)
      const subscription = known && !known.isClosed() ? known : connection.subscribe(subject, { callback })
      subscriptions.set(subject, subscription)
      await ping()
      if (subscription.isClosed()) throw classify(await subscription.closed)
    },
    unsubscribe: (subject) => {
      subscriptions.get(subject)?.unsubscribe()
      subscriptions.delete(subject)
    },
    publish: (subject, data) => {
      if (connection.isClosed() || bytes.sent - bytes.confirmed > MAX_UNSENT_BYTES) return false
      connection.publish(subject, data)
      bytes.sent += data.length
      if (bytes.sent - bytes.asked > CONFIRM_BYTES) ping().catch(lost)
      return true
    },
    ping,
    heard: growth(() => pongs + connection.stats().inBytes),
    destroy: () => void connecting.then((opened) => opened.close()).catch(() => {}),
  }
}
