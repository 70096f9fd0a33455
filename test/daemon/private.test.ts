// A relay with link.private: its own certificate, and a port that anyone may reach.
import { once } from 'node:events'
import { readFileSync, rmSync, statSync } from 'node:fs'
import { connect } from 'node:net'
import { connect as connectTls, createServer } from 'node:tls'
import { expect, onTestFinished, test, vi } from 'vitest'
import { fingerprintOf } from '../../src/base/fingerprint.ts'
import { Config } from '../../src/daemon/config.ts'
import { Daemon } from '../../src/daemon/daemon.ts'
import { Strangers } from '../../src/daemon/strangers.ts'
import { relayLink } from '../../src/index.ts'
import { freePort, member, numbers, recorder, until, watchedBus } from '../support/basics.ts'
import { craftbus } from '../support/command.ts'
import { ADMIN, certificate, overTls, startRelay, tokenOf } from '../support/relay.ts'

async function startPrivate(link = {}) {
  const settings = { services: ['hub'], link: { private: true, ...link } }
  const relay = await startRelay(settings)
  const certPath = relay.path.replace(/toml$/, 'crt')
  const pem = readFileSync(certPath, 'utf8')
  const linkWith = (tls, host = '127.0.0.1') =>
    relayLink(`wss://${host}:${relay.daemon.linkAddress.port}`, { token: tokenOf('hub'), tls })
  return { ...relay, settings, certPath, pem, fingerprint: fingerprintOf(pem), linkWith }
}

test('the certificate is made once, its key is private, and a lost key is an error that says what to do', async () => {
  const relay = await startPrivate()
  const keyPath = relay.path.replace(/toml$/, 'key')
  expect(statSync(keyPath).mode & 0o077).toBe(0)
  await relay.reload(relay.settings)
  await member(relay.linkWith({ fingerprint: relay.fingerprint }), 'hub')
  rmSync(keyPath)
  await expect(new Daemon(new Config(relay.path), recorder()).start()).rejects.toThrow('and pair each server again')
  expect(readFileSync(relay.certPath, 'utf8')).toBe(relay.pem)
})

test('a member trusts it by fingerprint at any address, however that is written, or as its ca', async () => {
  const relay = await startPrivate({ listen: `127.0.0.9:${await freePort()}` })
  const asOpenSslPrints = relay.fingerprint.toUpperCase().match(/../g).join(':')
  for (const fingerprint of [relay.fingerprint, ` ${asOpenSslPrints}\n`, `${'0'.repeat(64)}, ${relay.fingerprint}`])
    await member(relay.linkWith({ fingerprint }, '127.0.0.9'), 'hub')
  const named = await startPrivate({ listen: `127.0.0.9:${await freePort()}`, address: '127.0.0.9' })
  await member(named.linkWith({ ca: named.pem }, '127.0.0.9'), 'hub')
  await expect(watchedBus(relay.linkWith({}, '127.0.0.9'), 'hub').bus.register()).rejects.toThrow('its fingerprint')
})

test('a server with another certificate is sent no byte, by a member or a command', async () => {
  const { cert, key } = certificate()
  let received = ''
  let closed = 0
  const impostor = createServer({ cert: readFileSync(cert), key: readFileSync(key) }, (socket) =>
    socket
      .on('error', () => {})
      .on('data', (bytes) => {
        received += bytes
      }),
  ).listen(0, '127.0.0.1')
  impostor.on('connection', (socket) => socket.on('close', () => closed++))
  await once(impostor, 'listening')
  onTestFinished(() => void impostor.close())
  const [url, fingerprint] = [`wss://127.0.0.1:${impostor.address().port}`, 'ab'.repeat(32)]
  const { bus } = watchedBus(relayLink(url, { token: 'secret', tls: { fingerprint } }), 'hub')
  await expect(bus.register()).rejects.toMatchObject({
    code: 'REFUSED',
    message: expect.stringContaining('fingerprint'),
  })
  const { stderr } = await craftbus(['publish', 't', '--url', url, '--token', 'secret', '--fingerprint', fingerprint])
  expect(stderr).toContain('is not the one that was given')
  await until(() => closed >= 2)
  expect(received).toBe('')
})

test.each([
  ['ws://host:1', 'ab'.repeat(32), 'needs wss://'],
  ['wss://host:1', 'ab'.repeat(20), '64 hex digits'],
])('%s with the fingerprint %s is refused at once', (url, fingerprint, cause) => {
  expect(() => relayLink(url, { token: 'a', tls: { fingerprint } })).toThrow(cause)
})

test('nothing can be read without a token, or without TLS', async () => {
  const relay = await startPrivate()
  for (const route of ['metrics', 'healthz', 'status', 'feed', 'doctor', 'tap'])
    for (const token of [undefined, 'wrong'])
      expect((await overTls(relay.linkPort, route, token)).status, route).toBe(401)
  for (const token of [ADMIN, tokenOf('hub')])
    expect((await overTls(relay.linkPort, 'metrics', token)).status).toBe(200)
  await expect(relay.http('metrics', ADMIN)).rejects.toThrow()
})

test('the commands work beside the config, and elsewhere with the fingerprint', async () => {
  const { path, linkPort, fingerprint } = await startPrivate()
  expect(await craftbus(['doctor', '-c', path])).toMatchObject({ code: 0, stdout: expect.stringContaining('No fault') })
  const remote = ['doctor', '--url', `wss://127.0.0.1:${linkPort}`, '--token', ADMIN]
  expect((await craftbus(remote)).stderr).toContain('Give its --fingerprint')
  expect((await craftbus([...remote, '--fingerprint', fingerprint])).code).toBe(0)
})

test('a crowd of strangers is cut down to its limit, and a member links through it and stays', async () => {
  const relay = await startPrivate()
  const early = await member(relay.linkWith({ fingerprint: relay.fingerprint }), 'hub')
  let cut = 0
  for (const _ of numbers(600)) {
    const socket = connect(relay.linkPort, '127.0.0.1').on('error', () => {})
    socket.on('close', () => cut++).resume()
    onTestFinished(() => void socket.destroy())
    await once(socket, 'connect')
  }
  await until(() => cut >= 88)
  await member(relay.linkWith({ fingerprint: relay.fingerprint }), 'hub')
  expect(cut).toBeLessThan(100)
  expect(early.logger.lines).toEqual([])
})

test('a stranger that keeps asking is cut off', async () => {
  const relay = await startPrivate()
  const socket = connectTls({ port: relay.linkPort, host: '127.0.0.1', rejectUnauthorized: false }).on(
    'error',
    () => {},
  )
  let answers = 0
  const ask = () => socket.write('HEAD /metrics HTTP/1.1\r\nhost: a\r\n\r\n')
  socket.on('data', () => ++answers < 100 && ask())
  ask()
  await new Promise((resolve) => socket.on('close', resolve))
  expect(answers).toBe(32)
})

test('a PROXY header is no way in where no proxy shares its port', async () => {
  const relay = await startPrivate()
  const socket = connect(relay.linkPort, '127.0.0.1').on('error', () => {})
  socket.write('PROXY TCP4 203.0.113.7 192.0.2.1 1 1\r\n')
  await expect(
    overTls(relay.linkPort, 'metrics', ADMIN, undefined, {
      createConnection: () => connectTls({ socket, rejectUnauthorized: false }),
    }),
  ).rejects.toThrow()
})

test('strangers are cut from the most crowded network first, last from one that has shown a token, and after ten seconds', () => {
  vi.useFakeTimers()
  onTestFinished(() => void vi.useRealTimers())
  const strangers = new Strangers()
  const cut = []
  const call = (address, name = address) => {
    const connection = { destroy: () => cut.push(name) }
    strangers.add(connection, address)
    return connection
  }
  strangers.asked(call('192.0.2.1', 'linked'), true)
  call('192.0.2.2', 'lone')
  for (const index of numbers(400)) call('192.0.2.1', `fleet ${index}`)
  for (const index of numbers(113)) call(`2001:db8::${index}`)
  expect(cut).toEqual(['2001:db8::0', '2001:db8::1'])
  vi.advanceTimersByTime(10_000)
  expect(cut).toHaveLength(514)
  expect(cut).not.toContain('linked')
})
