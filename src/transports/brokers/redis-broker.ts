import type { Redis, RedisOptions } from 'ioredis'
import { formatAddress } from '../../base/address.ts'
import { CraftbusError } from '../../base/errors.ts'
import { requirePeer } from '../../base/peer-package.ts'
import { addressOf, parseUrl, parseUrls, withoutSecrets } from '../../base/url.ts'
import type { Pipe } from '../pipe.ts'
import { type BrokerOptions, brokerPipe } from './broker.ts'
import { redisClient } from './redis-client.ts'
import { MasterWatch, type Sentinels } from './redis-sentinel.ts'
import { openSocket, type RedisAccess, type RedisServer, type RedisSocket } from './redis-socket.ts'
import { Rotation } from './rotation.ts'

export const REDIS_SCHEMES = ['redis', 'rediss', 'redis+sentinel', 'rediss+sentinel']
const WHAT = "Redis's address"
const REDIS_PORT = 6379
const SENTINEL_PORT = 26379

export function redisBroker(url: string, options: BrokerOptions): Pipe {
  if (/^\s*rediss?\+sentinel:/i.test(url)) return throughSentinel(parseUrls(WHAT, url, REDIS_SCHEMES), options)
  const target = parseUrl(WHAT, url, REDIS_SCHEMES)
  const access = accessFor(target, options)
  const server = addressOf(target, Number(target.searchParams.get('port') ?? REDIS_PORT))
  return brokerPipe(`Redis at ${withoutSecrets(target)}`, options, async (events, signal) =>
    redisClient(await openPair(access, server, signal), events),
  )
}

function throughSentinel(targets: [URL, ...URL[]], options: BrokerOptions): Pipe {
  const [first] = targets
  const masterName = /^\/([^/%]+)\/?\d*$/.exec(first.pathname)?.[1]
  if (!masterName) {
    const example = 'redis+sentinel://a:26379,b:26379/mymaster'
    throw new CraftbusError('INVALID_ARGUMENT', `A Sentinel URL ends with the master's name, as in ${example}`)
  }
  const access = accessFor(first, options)
  const { sentinelUsername: username = '', sentinelPassword: password = '' } = access.settings
  const sentinels: Sentinels = {
    access: { ...access, settings: { ...access.settings, username, password } },
    servers: targets.map((target) => addressOf(target, SENTINEL_PORT)),
    masterName,
    rotation: new Rotation(),
  }
  const name = `Redis at ${first.protocol}//${targets.map(({ host }) => host).join(',')}/${masterName}`
  return brokerPipe(name, options, async (events, signal) => {
    const watch = new MasterWatch(sentinels, signal)
    const master = await watch.find()
    const sockets = await openPair(access, master, signal)
    // What is published on a replica reaches only that replica's subscribers.
    if (sockets[0].role === 'replica') throw new Error(`Sentinel named ${formatAddress(master)}, which is a replica`)
    watch.follow(master, events).catch(events.lost)
    return redisClient(sockets, events)
  })
}

/** The query holds options for ioredis. */
function accessFor(url: URL, options: BrokerOptions): RedisAccess {
  const { tls: profile, family = '0', ...query } = Object.fromEntries(url.searchParams)
  const [username, password] = [decodeURIComponent(url.username), decodeURIComponent(url.password)]
  const settings: RedisOptions = {
    ...query,
    family: Number(family),
    ...((username || password) && { username, password }),
  }
  const secure = url.protocol.startsWith('rediss') || options.tls || profile
  return {
    Client: requirePeer<{ Redis: typeof Redis }>('ioredis', 'Redis').Redis,
    settings,
    tls: secure ? { ...(profile && { profile }), ...options.tls } : undefined,
  }
}

async function openPair(
  access: RedisAccess,
  server: RedisServer,
  signal: AbortSignal,
): Promise<[RedisSocket, RedisSocket]> {
  const sockets = await Promise.all([openSocket(access, server, signal), openSocket(access, server, signal)])
  if (sockets[0].role !== 'sentinel') return sockets
  const fix = `Use ${access.tls ? 'rediss' : 'redis'}+sentinel://${formatAddress(server)}/<master name>`
  throw new CraftbusError('REFUSED', `That port is a Sentinel's, which carries no messages. ${fix}`)
}
