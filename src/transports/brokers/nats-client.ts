import { setImmediate as nextTurn } from 'node:timers/promises'
import type * as Nats from '@nats-io/transport-node'
import { CraftbusError, reasonOf } from '../../base/errors.ts'
import { growth } from '../../base/timing.ts'
import { explainTls, SERVER_IS_PLAIN } from '../../base/tls.ts'
import type { BrokerClient, BrokerEvents } from './broker-client.ts'

/** After this much, a ping asks the server to confirm that it has it. On a slow path, those pongs show progress. */
const CONFIRM_BYTES = 16 * 1024

export function classify(error: unknown): unknown {
  const reason = reasonOf(error)
  if (/does not support 'tls'/.test(reason)) return new CraftbusError('REFUSED', SERVER_IS_PLAIN)
  // An authentication timeout is a slow path, and no verdict.
  const refused = /authorization|authentication (?!timeout)/i.test(reason)
  return refused ? new CraftbusError('REFUSED', `NATS refused: ${reason}`) : explainTls(error)
}

export function natsClient(connection: Nats.NatsConnection, events: BrokerEvents): BrokerClient {
  const subscriptions = new Map<string, Nats.Subscription>()
  const lost = (error: unknown): void => events.lost(classify(error))
  // The library keeps no count of what it has yet to send.
  const bytes = { sent: 0, asked: 0, confirmed: 0 }
  let pongs = 0
  const confirm = async (): Promise<void> => {
    const { sent } = bytes
    bytes.asked = sent
    await connection.flush()
    bytes.confirmed = sent
    pongs++
  }
  // Errors pass through the library's queue, so they can trail a pong that came after them.
  const ping = (): Promise<void> => confirm().then(() => nextTurn())
  /** The server does not say which subject was past its limit, so they are asked for one at a time. */
  let lastChange: Promise<unknown> = Promise.resolve()
  const inTurn = (change: () => void | Promise<void>): Promise<void> => {
    const changed = lastChange.then(change)
    lastChange = changed.catch(() => {})
    return changed
  }
  let overLimit = 0
  const subscribe = async (subject: string): Promise<void> => {
    const callback = (error: Error | null, message: Nats.Msg): void => {
      if (!error) events.message(subject, message.data)
    }
    const known = subscriptions.get(subject)
    const subscription = known && !known.isClosed() ? known : connection.subscribe(subject, { callback })
    subscriptions.set(subject, subscription)
    const before = overLimit
    await ping()
    if (overLimit > before) {
      subscription.unsubscribe()
      throw new CraftbusError('REFUSED', `NATS refused to subscribe to ${subject}: its max_subscriptions is reached`)
    }
    const refusal = subscription.isClosed() && (await subscription.closed)
    if (refusal) throw new CraftbusError('REFUSED', `NATS refused to subscribe to ${subject}: permissions violation`)
    // A server that reloads its permissions ends a subscription, and keeps the connection.
    void subscription.closed.then((error) => error && lost(new Error('it ended a subscription')))
  }
  void connection.closed().then((error) => lost(error || new Error('the connection closed')))
  watchErrors(connection, (text) => {
    const subject = /Violation for Publish to "(\S+)"/i.exec(text)?.[1]
    if (subject) events.rejected(subject, 'permissions violation')
    else if (/maximum subscriptions/i.test(text)) overLimit++
  }).catch(lost)
  return {
    get backlog() {
      return bytes.sent - bytes.confirmed
    },
    subscribe: (subject) => inTurn(() => subscribe(subject)),
    unsubscribe: (subject) =>
      void inTurn(() => {
        subscriptions.get(subject)?.unsubscribe()
        subscriptions.delete(subject)
      }),
    publish: (subject, data) => {
      const limit = connection.info?.max_payload ?? data.length
      if (data.length > limit) throw new Error(`its ${data.length} bytes are over the server's max_payload of ${limit}`)
      connection.publish(subject, data)
      bytes.sent += subject.length + data.length
      if (bytes.sent - bytes.asked > CONFIRM_BYTES) confirm().catch(lost)
    },
    ping,
    heard: growth(() => pongs + connection.stats().inBytes),
  }
}

async function watchErrors(connection: Nats.NatsConnection, onError: (text: string) => void): Promise<void> {
  for await (const status of connection.status()) if (status.type === 'error') onError(status.error.message)
}
