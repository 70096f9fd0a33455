import { CraftbusError, hasCode } from '../../base/errors.ts'
import { growth } from '../../base/timing.ts'
import type { BrokerClient, BrokerEvents } from './broker-client.ts'
import { classify, errorReply, type RedisSocket } from './redis-socket.ts'

/** No refusal, since a member that only listens works there. */
const ON_REPLICA = 'It is a replica, so what is published here never reaches members on the master. Use the master'

/** Two connections, because one that subscribes may not publish. An error reply never ends them: it shows life. */
export function redisClient(sockets: readonly [RedisSocket, RedisSocket], events: BrokerEvents): BrokerClient {
  const [{ client: publisher, role }, { client: subscriber }] = sockets
  for (const { ended } of sockets) void ended.then(events.lost)
  subscriber.on('messageBuffer', (subject: Buffer, data: Buffer) => events.message(subject.toString(), data))
  const withoutCommand = (command: string, effect: string) => (error: unknown) => {
    const reply = errorReply(error)
    if (reply === undefined) throw classify(error)
    if (reply.startsWith('NOPERM')) events.warning(`The account lacks +${command}. ${effect}`)
  }
  const withoutPing = withoutCommand('ping', "That works, but each refusal goes in Redis's ACL log")
  const withoutUnsubscribe = withoutCommand('unsubscribe', 'A channel that was left goes on arriving, and is ignored')
  let corked = false
  return {
    get backlog() {
      return publisher.stream.writableLength
    },
    subscribe: async (subject) => {
      await subscriber.subscribe(subject).catch((error) => {
        const cause = classify(error)
        if (!hasCode(cause, 'REFUSED')) throw cause
        throw new CraftbusError('REFUSED', `Redis refused to subscribe to ${subject}: ${errorReply(error)}`)
      })
    },
    unsubscribe: (subject) => void subscriber.unsubscribe(subject).catch(withoutUnsubscribe).catch(events.lost),
    publish: (subject, data) => {
      if (publisher.status !== 'ready') throw new Error('the connection closed')
      if (role === 'replica') events.warning(ON_REPLICA)
      if (!corked) {
        corked = true
        publisher.stream.cork()
        process.nextTick(() => {
          corked = false
          publisher.stream.uncork()
        })
      }
      publisher.publish(subject, data).catch((error) => {
        const reply = errorReply(error)
        if (reply === undefined) events.lost(classify(error))
        else events.rejected(subject, reply)
      })
    },
    ping: () => Promise.all(sockets.map(({ client }) => client.ping().catch(withoutPing))),
    heard: allOf(sockets.map(({ client }) => growth(() => client.stream.bytesRead))),
  }
}

/** True once each has been true since the last time. On a slow path they need not all be so in one interval. */
function allOf(checks: (() => boolean)[]): () => boolean {
  const passed = new Set<unknown>()
  return () => {
    for (const check of checks) if (check()) passed.add(check)
    if (passed.size < checks.length) return false
    passed.clear()
    return true
  }
}
