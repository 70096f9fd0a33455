import type { Redis } from 'ioredis'
import { asBuffer } from '../base/bytes.ts'
import { CraftbusError, reasonOf } from '../base/errors.ts'
import { refusingBadCertificate } from '../base/tls.ts'
import { parseUrl, withoutSecrets } from '../base/url.ts'
import { type Line, type LineEvents, MAX_UNSENT_BYTES } from '../bus/redialling.ts'
import { type BrokerOptions, BrokerTransport, requirePeer } from './broker.ts'

export function redisBroker(url: string, options: BrokerOptions): BrokerTransport {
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
  return new BrokerTransport(`Redis at ${withoutSecrets(target)}`, options, (events) =>
    redisLine(client(), client(), events),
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
function redisLine(publisher: Redis, subscriber: Redis, events: LineEvents): Line {
  const both = [publisher, subscriber]
  const lost = (error: unknown): void => events.lost(classify(error))
  const rethrow = (error: unknown): never => {
    throw classify(error)
  }
  const ping = (): Promise<unknown> => Promise.all(both.map((client) => client.ping())).catch(rethrow)
  for (const client of both) client.on('error', lost).on('end', () => lost(new Error('the connection closed')))
  subscriber.on('messageBuffer', (subject: Buffer, data: Buffer) => events.message(subject.toString(), data))
  let corked = false
  return {
    opened: Promise.all(both.map((client) => client.connect())).then(() => {}, rethrow),
    subscribe: ({ channel }) => subscriber.subscribe(channel).then(() => {}, rethrow),
    unsubscribe: (subject) => void subscriber.unsubscribe(subject).catch(lost),
    send: (subject, data) => {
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
    destroy: () => {
      for (const client of both) client.disconnect()
    },
  }
}
