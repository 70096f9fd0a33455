import type { Redis, RedisOptions } from 'ioredis'
import type { Address } from '../../base/address.ts'
import { CraftbusError, hasCode, reasonOf } from '../../base/errors.ts'
import { type Deferred, deferred, within } from '../../base/timing.ts'
import { explainTls, SERVER_IS_PLAIN, type TlsOptions, tlsSettings } from '../../base/tls.ts'

const CONNECT_MS = 5000
const PROBE_AFTER_MS = 1000
const PROBE_MS = 1500

/** Only AUTH and HELLO are sent on connecting, and no account can be denied those. */
const FIXED = {
  lazyConnect: true,
  enableOfflineQueue: false,
  enableReadyCheck: false,
  disableClientInfo: true,
  retryStrategy: null,
  disconnectTimeout: 0,
  // Channels span all database numbers.
  db: 0,
  protocol: 2,
} as const

/** How to connect, wherever to. */
export interface RedisAccess {
  Client: typeof Redis
  settings: RedisOptions
  /** Undefined for a plain connection. */
  tls: TlsOptions | undefined
}

export interface RedisServer extends Address {
  /** The host of the Sentinel that named it. */
  referrer?: string
}

export interface RedisSocket {
  client: Redis
  /** `unknown` for a server that will not say. */
  role: 'master' | 'replica' | 'sentinel' | 'unknown'
  /** Resolves with the cause. */
  ended: Promise<unknown>
}

/** The text of an error reply, or undefined for any other failure. An unknown command's arguments may be a password. */
export function errorReply(error: unknown): string | undefined {
  if (!(error instanceof Error) || error.name !== 'ReplyError') return undefined
  return error.message.replace(/,? with args beginning with.*/s, '').replace(/\.$/, '')
}

/** Only the text of a reply is kept: ioredis attaches the failed command, which for AUTH holds the password. */
export function classify(error: unknown): unknown {
  const reply = errorReply(error)
  if (reply === undefined) return explainTls(error)
  const refused = /^(NOAUTH|WRONGPASS|NOPERM|DENIED|ERR (invalid password|AUTH|unknown command))/.test(reply)
  return refused ? new CraftbusError('REFUSED', `Redis refused: ${reply}`) : new Error(reply)
}

/** A client that has yet to connect. It is closed when it fails, or when `signal` aborts. */
function newClient(
  access: RedisAccess,
  { host, port, referrer }: RedisServer,
  signal: AbortSignal,
): { client: Redis; ended: Deferred<unknown> } {
  signal.throwIfAborted()
  const tls = access.tls && tlsSettings(host, access.tls, referrer)
  const client = new access.Client({ ...access.settings, ...FIXED, host, port, ...(tls && { tls }) })
  const ended = deferred<unknown>()
  const close = (): void => client.disconnect()
  signal.addEventListener('abort', close)
  void ended.promise.then(() => signal.removeEventListener('abort', close)).then(close)
  client.on('error', (error) => ended.resolve(classify(error)))
  client.on('end', () => ended.resolve(new Error('the connection closed')))
  return { client, ended }
}

/** One authenticated connection, to Redis or a Sentinel. It is closed when `signal` aborts. */
export async function openSocket(access: RedisAccess, server: RedisServer, signal: AbortSignal): Promise<RedisSocket> {
  const { client, ended } = newClient(access, server, signal)
  let connected = false
  client.once('connect', () => {
    connected = true
  })
  // A plain Redis waits for ever on a TLS greeting, and there may be several Sentinels to try within one dial.
  const probe = setTimeout(async () => {
    const mismatch = access.tls && client.status === 'connecting' && (await tlsMismatch(access, server, signal))
    if (mismatch) ended.resolve(mismatch)
  }, PROBE_AFTER_MS)
  try {
    const role = client.connect().then(() => askRole(client))
    return { client, role: await within(CONNECT_MS, 'Connecting', role), ended: ended.promise }
  } catch (error) {
    // A command that fails because the connection closed does not say why it closed.
    if (hasCode(error, 'TIMEOUT') || errorReply(error)) ended.resolve(classify(error))
    const cause = await ended.promise
    const unanswered = connected && client.stream.bytesRead === 0
    if (hasCode(cause, 'REFUSED') || signal.aborted || !unanswered) throw cause
    if (!access.tls) throw (await tlsMismatch(access, server, signal)) ?? cause
    // A reset can overtake the TLS alert that would have said why.
    throw new Error(`it said nothing after the TLS handshake (${reasonOf(cause)}). It may want a client certificate`)
  } finally {
    clearTimeout(probe)
  }
}

async function askRole(client: Redis): Promise<RedisSocket['role']> {
  const ask = (command: string, argument: string): Promise<unknown> =>
    client.call(command, argument).catch((error) => {
      if (!/^(NOPERM|ERR unknown command)/.test(errorReply(error) ?? '')) throw error
    })
  // Redis 5 has no HELLO.
  const facts = String((await ask('hello', '2')) ?? (await ask('info', 'default')))
  if (/mode[,:]sentinel/.test(facts)) return 'sentinel'
  // A cluster's nodes all pass messages to each other.
  if (/mode[,:]cluster/.test(facts)) return 'master'
  if (/role[,:](replica|slave)/.test(facts)) return 'replica'
  return /role[,:]master/.test(facts) ? 'master' : 'unknown'
}

/**
 * Redis meets the wrong kind of client with silence or a reset, so ioredis reports just what it does for a frozen
 * server or a proxy whose server is down. Only a client of the other kind can tell which. It sends no account.
 */
async function tlsMismatch(
  { Client, settings, tls }: RedisAccess,
  server: RedisServer,
  signal: AbortSignal,
): Promise<CraftbusError | undefined> {
  if (signal.aborted) return undefined
  const other = { Client, settings: { family: settings.family }, tls: tls ? undefined : {} }
  const { client, ended } = newClient(other, server, signal)
  const isTlsVerdict = (cause: unknown): boolean =>
    hasCode(cause, 'REFUSED') && !cause.message.startsWith(SERVER_IS_PLAIN)
  const answers = client
    .connect()
    .then(() => client.ping())
    .then(Boolean, (error) => errorReply(error) !== undefined || ended.promise.then(isTlsVerdict))
  const mismatch = await within(PROBE_MS, 'Probing', answers).catch(() => false)
  ended.resolve(undefined)
  if (!mismatch) return undefined
  const text = tls ? SERVER_IS_PLAIN : 'The server speaks TLS on that port, but the URL does not. Use rediss'
  return new CraftbusError('REFUSED', text)
}
