import { once } from 'node:events'
import { connect, createServer } from 'node:net'
import { TLSSocket } from 'node:tls'
import { Redis } from 'ioredis'
import { describe, expect, onTestFinished, test } from 'vitest'
import { explainTls } from '../../../src/base/tls.ts'
import { openSocket } from '../../../src/transports/brokers/redis-socket.ts'
import { until } from '../../support/basics.ts'
import { joinBroker, managed, reaches, refusalOf, startSentinel } from '../../support/brokers.ts'
import { authority, natsTls, redisTls } from '../../support/credentials.ts'
import { startRelay } from '../../support/relay.ts'
import { startNats, startRedis } from '../../support/servers.ts'

const BROKERS = {
  rediss: { plain: startRedis, secure: (files, verify) => startRedis(redisTls(files, verify), true) },
  tls: { plain: startNats, secure: (files, verify) => startNats(natsTls(files, verify)) },
}

const refused = (pattern) => ({ code: 'REFUSED', message: expect.stringMatching(pattern) })

/** Ends TLS in front of a plain server, as a provider does, and records the names asked for. NATS greets first. */
async function frontDoor(port, { cert, key }, greets) {
  const names = []
  const server = createServer(async (near) => {
    const far = connect(port, '127.0.0.1').on('error', () => {})
    if (greets) near.write(String((await once(far, 'data'))[0]).replace('{', '{"tls_required":true,'))
    const secure = new TLSSocket(near, { isServer: true, cert, key }).on('error', () => {})
    secure.on('secure', () => names.push(secure.servername))
    secure.pipe(far).pipe(secure)
  }).listen(0, '127.0.0.1')
  await once(server, 'listening')
  onTestFinished(() => void server.close())
  return { names, port: server.address().port }
}

describe.each(Object.keys(BROKERS))('%s://', (scheme) => {
  const { plain, secure } = BROKERS[scheme]
  const serve = async (leaf, verify) => `${scheme}://127.0.0.1:${(await managed(secure(leaf.files, verify))).port}`

  test('sends the server name', async () => {
    const { ca, issue } = authority()
    const door = await frontDoor((await managed(plain())).port, issue(), scheme === 'tls')
    await joinBroker(`${scheme}://localhost:${door.port}`, 'a', { tls: { ca } })
    expect(new Set(door.names)).toEqual(new Set(['localhost']))
  })

  test("blames the server's certificate when it is untrusted, expired or for another name", async () => {
    const { ca, issue } = authority()
    const url = await serve(issue('IP:127.0.0.1'))
    await joinBroker(url, 'a', { tls: { ca } })
    expect(await refusalOf(url)).toMatchObject(refused(/server's TLS certificate.*issuer/))
    const [expired, misnamed] = [await serve(issue(undefined, 0)), await serve(issue('DNS:localhost'))]
    expect(await refusalOf(expired, { tls: { ca } })).toMatchObject(refused(/server's TLS certificate.*expired/))
    expect(await refusalOf(misnamed, { tls: { ca } })).toMatchObject(refused(/server's TLS certificate.*another host/))
  })

  test('takes a client certificate, and blames one that is missing, untrusted, expired or unreadable', async () => {
    const { ca, issue } = authority()
    const url = await serve(issue(), true)
    const { cert, key, files } = issue()
    const broker = { url, 'ca-file': files.ca, 'cert-file': files.cert, 'key-file': files.key }
    const bot = await (await startRelay({ services: ['bot'], broker })).service('bot')
    await reaches(bot, await joinBroker(url, 'a', { tls: { ca, cert, key } }), 'mutual')
    for (const [own, fault] of [
      [{}, /client certificate|client's certificate/],
      [authority().issue(), /rejected this client's certificate/],
      [issue(undefined, 0), /rejected this client's certificate/],
      [{ cert, key: issue().key }, /This client's TLS certificate or key/],
      [{ cert: files.cert, key: files.key }, /This client's TLS certificate or key/],
      [{ ca: files.ca }, /This client's TLS ca/],
    ]) {
      const tls = { ca: own.ca ?? ca, cert: own.cert, key: own.key }
      expect(await refusalOf(url, { tls })).toMatchObject(refused(fault))
    }
  })

  test('at a plain server says so', async () => {
    const { port } = await managed(plain())
    expect(await refusalOf(`${scheme}://127.0.0.1:${port}`)).toMatchObject(refused(/server does not speak TLS/))
  })
})

test('a plain URL at a TLS server says what is missing', async () => {
  const { files } = authority().issue()
  const [redis, nats] = await Promise.all(Object.values(BROKERS).map(({ secure }) => managed(secure(files))))
  expect(await refusalOf(redis.url)).toMatchObject(refused(/server speaks TLS.*rediss/))
  // NATS moves to TLS by itself.
  expect(await refusalOf(nats.url)).toMatchObject(refused(/server's TLS certificate/))
})

test.each([
  ['redis', undefined],
  ['rediss', {}],
])('%s:// at a proxy whose server is down is an outage, and the password stays off the probe', async (_, tls) => {
  const [sockets, greetings] = [[], []]
  const server = createServer((socket) => {
    sockets.push(socket.on('error', () => {}))
    socket.once('data', (data) => {
      greetings.push(String(data))
      // A TLS client is kept waiting until its probe has come.
      if (!tls || greetings.length === 2) for (const each of sockets) each.destroy()
    })
  }).listen(0, '127.0.0.1')
  await once(server, 'listening')
  onTestFinished(() => void server.close())
  const access = { Client: Redis, settings: { password: 'hunter2' }, tls }
  const opening = openSocket(access, { host: '127.0.0.1', port: server.address().port }, new AbortController().signal)
  await expect(opening).rejects.not.toMatchObject({ code: 'REFUSED' })
  expect(greetings).toEqual([expect.any(String), expect.not.stringContaining('hunter2')])
})

test("rediss+sentinel:// uses TLS for both, and takes the Sentinel's name for a master given by address", async () => {
  const { ca, issue } = authority()
  const { files, cert, key } = issue('DNS:localhost')
  const master = await managed(BROKERS.rediss.secure(files, true))
  const lines = [redisTls(files, true).join(' ').replaceAll('--', '\n'), 'tls-replication yes']
  const { port } = await startSentinel(master.port, lines, 'tls-port')
  const url = `rediss+sentinel://localhost:${port}/mymaster`
  const [a, b] = await Promise.all(['a', 'b'].map((id) => joinBroker(url, id, { tls: { ca, cert, key } })))
  await reaches(a, b, 'secure')
  expect(await refusalOf(url)).toMatchObject(refused(/server's TLS certificate/))
})

test('rediss+sentinel:// sends the server name', async () => {
  const { ca, issue } = authority()
  const leaf = issue()
  const master = await frontDoor((await managed(startRedis())).port, leaf)
  const sentinel = await frontDoor((await startSentinel(master.port)).port, leaf)
  await joinBroker(`rediss+sentinel://localhost:${sentinel.port}/mymaster`, 'a', { tls: { ca } })
  await until(() => master.names.length >= 2)
  expect(new Set([...sentinel.names, ...master.names])).toEqual(new Set(['localhost']))
})

test('rediss+sentinel:// at several plain Sentinels says so', async () => {
  const master = await managed(startRedis())
  const sentinels = [await startSentinel(master.port), await startSentinel(master.port)]
  const url = `rediss+sentinel://${sentinels.map(({ port }) => `127.0.0.1:${port}`)}/mymaster`
  expect(await refusalOf(url)).toMatchObject(refused(/server does not speak TLS/))
})

test('an error that a retry may mend is left as it is', () => {
  const reset = Object.assign(new Error('read ECONNRESET'), { code: 'ECONNRESET' })
  for (const error of [reset, new Error('CERT'), 'text', undefined]) expect(explainTls(error)).toBe(error)
})
