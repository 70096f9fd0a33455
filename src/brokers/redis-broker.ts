import type { Redis } from 'ioredis'
import { asBuffer } from '../base/bytes.ts'
import { CraftbusError, reasonOf } from '../base/errors.ts'
import { requirePeer } from '../base/peer-package.ts'
import { growth } from '../base/timing.ts'
import { refusingBadCertificate } from '../base/tls.ts'
import { parseUrl, withoutSecrets } from '../base/url.ts'
import { MAX_UNSENT_BYTES } from '../bus/connection.ts'
import type { Transport } from '../bus/transport.ts'
import { type BrokerClient, type BrokerEvents, type BrokerOptions, brokerTransport } from './broker.ts'

export function redisBroker(url: string, options: BrokerOptions): Transport {
  const target = parseUrl("Redis's address", url, ['redis', 'rediss'])
  const ioredis = requirePeer<{ Redis: typeof Redis }>('ioredis', 'Redis')
  const client = (): Redis =>
    new ioredis.Redis(target.href, {
      ...(options.tls && { tls: options.tls }),
      lazyConnect: true,
      enableOfflineQueue: false,
      enableReadyCheck: false,
      retryStrategy: null,
      disconnectTimeout: 0,
    })
  return brokerTransport(`Redis at ${withoutSecrets(target)}`, options, (events) =>
    redisClient(client(), client(), events),
  )
}

/** Only the text is kept: ioredis attaches the failed command, which for AUTH holds the password. */
function classify(error: unknown): unknown {
  const reason = reasonOf(error)
  if (/^(NOAUTH|WRONGPASS|NOPERM|DENIED|ERR (invalid password|AUTH))/.test(reason)) {
    return new CraftbusError('REFUSED', `Redis refused: ${reason}`)
  }
  return refusingBadCertificate(error)
}

/** Two connections, because one that subscribes may not publish. */
function redisClient(publisher: Redis, subscriber: Redis, events: BrokerEvents): BrokerClient {
  const both = [publisher, subscriber]
  const lost = (error: unknown): void => events.lost(classify(error))
  const rethrow = (error: unknown): never => {
    throw classify(error)
  }
  const ping = (): Promise<unknown> => Promise.all(both.map((client) => client.ping())).catch(rethrow)
  for (const client of both) client.on('error', lost).on('end', () => lost(new Error('the connection closed')))
  subscriber.on('messageBuffer', (subject: Buffer, data: Buffer) => events.message(subject.toString(), data))
  const watchers = both.map((client) => growth(() => client.stream.bytesRead))
  let corked = false
  return {
    opened: Promise.all(both.map((client) => client.connect())).then(() => {}, rethrow),
    subscribe: (subject) => subscriber.subscribe(subject).then(() => {}, rethrow),
    unsubscribe: (subject) => void subscriber.unsubscribe(subject).catch(lost),
    publish: (subject, data) => {
      const { stream } = publisher
      if (publisher.status !== 'ready' || stream.writableLength > MAX_UNSENT_BYTES) return false
      if (!corked) {
        corked = true
        stream.cork()
        process.nextTick(() => {
          corked = false
          stream.uncork()
        })
      }
      publisher.publish(subject, asBuffer(data)).catch(lost)
      return true
    },
    ping,
    heard: () => watchers.map((heard) => heard()).every(Boolean),
    destroy: () => {
      for (const client of both) client.disconnect()
    },
  }
}
