import { once } from 'node:events'
import { connect } from 'node:net'
import type * as Nats from '@nats-io/transport-node'
import { parseAddress } from '../base/address.ts'
import { CraftbusError, reasonOf } from '../base/errors.ts'
import { within } from '../base/timing.ts'
import { refusingBadCertificate } from '../base/tls.ts'
import { parseUrl, withoutSecrets } from '../base/url.ts'
import { type Line, type LineEvents, MAX_UNSENT_BYTES } from '../bus/redialling.ts'
import { type BrokerOptions, BrokerTransport, requirePeer } from './broker.ts'

export interface NatsOptions extends BrokerOptions {
  /** The contents of a `.creds` file. */
  credentials?: string | Uint8Array | undefined
}

/** After this much, a ping asks the server to confirm that it has it. The client library keeps no such count. */
const CONFIRM_BYTES = 1024 * 1024
const CONNECT_MS = 5000
const NATS_PORT = 4222

export function natsBroker(urls: string, options: NatsOptions): BrokerTransport {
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
  return new BrokerTransport(peer, options, (events) => natsLine(dial(), events))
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

function natsLine(connecting: Promise<Nats.NatsConnection>, events: LineEvents): Line {
  const subscriptions = new Map<string, Nats.Subscription>()
  const lost = (error: unknown): void => events.lost(classify(error))
  let connection: Nats.NatsConnection
  const bytes = { sent: 0, asked: 0, confirmed: 0 }
  const ping = async (): Promise<void> => {
    const { sent } = bytes
    bytes.asked = sent
    await connection.flush()
    bytes.confirmed = sent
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
    subscribe: async ({ channel }) => {
      const callback = (error: Error | null, message: Nats.Msg): void => {
        if (!error) events.message(channel, message.data)
      }
      const known = subscriptions.get(channel)
      const subscription = known && !known.isClosed() ? known : connection.subscribe(channel, { callback })
      subscriptions.set(channel, subscription)
      await ping()
      if (subscription.isClosed()) throw classify(await subscription.closed)
    },
    unsubscribe: (subject) => {
      subscriptions.get(subject)?.unsubscribe()
      subscriptions.delete(subject)
    },
    send: (subject, data) => {
      if (connection.isClosed() || bytes.sent - bytes.confirmed > MAX_UNSENT_BYTES) return false
      connection.publish(subject, data)
      bytes.sent += data.length
      if (bytes.sent - bytes.asked > CONFIRM_BYTES) ping().catch(lost)
      return true
    },
    ping,
    destroy: () => void connecting.then((opened) => opened.close()).catch(() => {}),
  }
}
