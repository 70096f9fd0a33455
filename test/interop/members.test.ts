// Java and TypeScript members together, on real relays.
import { once } from 'node:events'
import { writeFileSync } from 'node:fs'
import { connect } from 'node:net'
import { pipeline } from 'node:stream'
import { createServer } from 'node:tls'
import { describe, expect, onTestFinished, test } from 'vitest'
import { CHANNEL, freePort, numbers, tempDir, until } from '../support/basics.ts'
import { authority } from '../support/credentials.ts'
import { rowFile, typeScriptMember } from '../support/driven.ts'
import { createOutbox, manyRows, openSqlite } from '../support/outbox.ts'
import { spawnRelay, startRelay, tokenOf, writeConfig } from '../support/relay.ts'
import { javaMembers } from './shared-jvm.ts'

const CLIENTS = { java: javaMembers(), node: typeScriptMember }
const services = Object.keys(CLIENTS)

async function open(client, urls, options = {}) {
  const member = await CLIENTS[client]({ urls, token: tokenOf(client), id: client, ...options })
  onTestFinished(() => member.call('unregister'))
  return member
}

async function joined(client, urls, options = {}) {
  const member = await open(client, urls, options)
  await member.call('respond', 'who', 'echo')
  await member.call('register')
  return member
}

const count = ({ events }, event) => events.filter((each) => each === event).length
const heard = ({ events }) => events.filter((event) => event.startsWith('t from'))
const bothWays = (a, b) => [
  [a, b],
  [b, a],
]

/** The last two fill a request, and its reply, to within 100 bytes of the limit. */
const PAYLOADS = ['', '§aHi 😀\0\ud800 \udfff\u2028"<\\>\n', 'é'.repeat(14_900), '😀'.repeat(4966)]

async function converse(a, b) {
  for (const [from, to] of bothWays(a, b)) {
    const before = heard(to).length
    for (const payload of PAYLOADS) {
      expect([await from.call('publish', 't', payload), await from.call('send', to.id, 't', payload)]).toEqual([
        true,
        true,
      ])
      await from.call('send', 'someone else', 't', 'not for you')
      expect(await from.call('request', to.id, 'who', payload)).toBe(`${from.id}:${payload}`)
    }
    await until(() => heard(to).length >= before + 2 * PAYLOADS.length)
    const expected = PAYLOADS.map((payload) => `t from ${from.id}: ${payload}`)
    expect(heard(to).slice(before)).toEqual(expected.flatMap((event) => [event, event]))
    const burst = numbers(12, 'x'.repeat(29_000))
    await Promise.all(burst.map((payload) => from.call('publish', 't', payload)))
    await until(() => heard(to).at(-1).endsWith('x11'))
    expect(heard(to).slice(-12)).toEqual(burst.map((payload) => `t from ${from.id}: ${payload}`))
    await expect(from.call('request', to.id, 'unknown', '')).rejects.toMatchObject({ code: 'NO_HANDLER' })
    expect(await from.call('requestAll', 'who', 'x')).toEqual({ replies: { [to.id]: `${from.id}:x` }, missing: [] })
  }
}

describe('on one relay', () => {
  async function pair() {
    const { path, url } = await writeConfig({ services })
    const relay = await spawnRelay(path)
    const members = [await joined('java', url), await joined('node', url)]
    const restart = async (meanwhile = async () => {}) => {
      await relay.kill()
      for (const member of members) await until(async () => !(await member.call('connected')))
      await meanwhile()
      await spawnRelay(path)
      await until(() => members.every((member) => count(member, 'gap reconnected') === 1))
    }
    return { java: members[0], node: members[1], restart }
  }

  test('they exchange messages and requests, before and after it is killed', async () => {
    const { java, node, restart } = await pair()
    await converse(java, node)
    for (const [member, other] of bothWays(java, node)) {
      expect(member.events.filter((event) => !event.startsWith('t from')).sort()).toEqual([`join ${other.id}`, 'ready'])
      expect(member.logs).toEqual([])
    }
    await restart()
    await converse(java, node)
    await java.call('unregister')
    await until(() => node.events.at(-1) === 'leave java')
  })

  test('each hears all that the other publishes across a clean restart, once and with no gap', async () => {
    const { path, url } = await writeConfig({ services })
    const relay = await spawnRelay(path)
    const members = [await joined('java', url), await joined('node', url)]
    const publish = (first) => Promise.all(members.map((member) => member.call('publishMany', 'n', first, 10_000)))
    await publish(0)
    relay.child.kill('SIGTERM')
    await publish(10_000)
    await relay.exited
    await publish(20_000)
    await spawnRelay(path)
    for (const [from, to] of bothWays(members[0], members[1])) {
      await from.call('request', to.id, 'who', '')
      const whole = { received: 30_000, repeats: 0, outOfOrder: 0, missing: 0 }
      expect(await to.call('tally')).toEqual({ gaps: 0, from: { [from.id]: whole } })
      expect(to.events.toSorted()).toEqual([`join ${from.id}`, 'ready', 'ready'])
    }
  })

  test('a tally counts repeats, late numbers, holes and gaps', async () => {
    const { java, node, restart } = await pair()
    await restart()
    for (const [from, to] of bothWays(java, node)) {
      for (const number of [0, 0, 0, 6, 2, 7]) await from.call('publish', 'n', String(number))
      await from.call('request', to.id, 'who', '')
      const faulty = { received: 6, repeats: 2, outOfOrder: 1, missing: 4 }
      expect(await to.call('tally')).toEqual({ gaps: 1, from: { [from.id]: faulty } })
    }
  })

  test.each(['SIGTERM', 'SIGKILL'])('Java hears the outbox rows written while it was down after %s', async (signal) => {
    const db = openSqlite()
    await createOutbox(db)
    const { path, url } = await writeConfig({ services, outbox: { url: db.url } })
    const relay = await spawnRelay(path)
    const java = await joined('java', url)
    relay.child.kill(signal)
    await relay.exited
    db.script(manyRows(100, 'i - 1'))
    await spawnRelay(path)
    await until(() => heard(java).length >= 100)
    expect(heard(java)).toEqual(numbers(100, 't from database: '))
    await expect.poll(() => java.call('members'), { timeout: 40_000 }).toEqual(['database'])
  })

  test('their caches follow each other, also for a change saved while it was down', async () => {
    const { java, node, restart } = await pair()
    const rows = tempDir()
    const shows = (member, key, value) =>
      expect.poll(() => member.call('peek', key), { timeout: 40_000, interval: 5 }).toEqual({ value, stale: false })
    const keys = ['java', 'node', 'é 😀']
    for (const key of keys) writeFileSync(rowFile(rows, key), 'first')
    for (const member of [java, node]) {
      await member.call('cache', rows)
      for (const key of keys) await member.call('pin', key)
      for (const key of keys) await shows(member, key, 'first')
    }
    for (const [from, to] of bothWays(java, node)) {
      await from.call('update', 'é 😀', `by ${from.id}`)
      await shows(to, 'é 😀', `by ${from.id}`)
      writeFileSync(rowFile(rows, from.id), 'in bulk')
      await from.call('announceAll')
      await shows(to, from.id, 'in bulk')
      await until(() => count(to, `gap announced from ${from.id} of changed`) === 1)
    }
    await restart(async () => {
      for (const member of [java, node]) await member.call('update', member.id, 'while down')
    })
    for (const [from, to] of bothWays(java, node)) await shows(to, from.id, 'while down')
  })

  test('Java is refused a server id that is not its own', async () => {
    const { path, url } = await writeConfig({ services })
    await spawnRelay(path)
    await expect(joined('java', url, { id: 'hub' })).rejects.toMatchObject({
      code: 'REFUSED',
      message: expect.stringContaining('belongs to the service java'),
    })
  })
})

test('members of a fleet take their names from one token, and both clients word a refused name alike', async () => {
  const { url } = await startRelay({ services: { servers: { names: ['game-*'] } } })
  const token = tokenOf('servers')
  await converse(
    await joined('java', url, { token, id: 'game-é +😀' }),
    await joined('node', url, { token, id: 'game-2' }),
  )
  const refusal = (client) =>
    joined(client, url, { token, id: 'lobby é' }).catch(({ code, message }) => `${code} ${message}`)
  expect(await refusal('java')).toMatch(/^REFUSED .*services.servers.names allows only game-\*/)
  expect(await refusal('java')).toBe(await refusal('node'))
})

test('a Java name that is linked on one channel and publish-only on another answers on the first', async () => {
  const servers = { names: ['game-*'], channels: [CHANNEL] }
  const stats = { names: ['game-*'], channels: ['other:sync'], 'publish-only': true }
  const { url } = await startRelay({ channels: [CHANNEL, 'other:sync'], services: { servers, stats, node: {} } })
  const java = await joined('java', url, { token: tokenOf('servers'), id: 'game-1' })
  const node = await joined('node', url)
  await joined('java', url, { token: tokenOf('stats'), id: 'game-1', channel: 'other:sync' })
  await converse(java, node)
})

test('Java passes over a relay that is down, and moves to the next when its own stops', async () => {
  const [one, two] = [await startRelay({ services }), await startRelay({ services })]
  const java = await joined('java', `ws://127.0.0.1:${await freePort()}, ${one.url},${two.url}`)
  const node = await joined('node', two.url)
  expect(java.logs).toEqual([
    expect.stringMatching(/^warn: .*refused.*Trying the others/i),
    `info: Connected to the relay at ${one.url}`,
  ])
  await one.daemon.stop(0)
  await until(() => count(java, 'gap reconnected') === 1)
  await converse(java, node)
})

describe('with TLS', () => {
  async function secureRelay(names?: string) {
    const { ca, cert, key } = authority().issue(names).files
    const { url } = await startRelay({ services, link: { 'cert-file': cert, 'key-file': key } })
    return { ca, plain: url, url: url.replace('ws:', 'wss:') }
  }

  /** Node fails `register`, and Java logs the cause and tries again. */
  async function turnedAway(client, url, options, cause) {
    const member = await open(client, url, options)
    const failures = []
    member.call('register').catch(({ message }) => failures.push(message))
    await until(() => member.logs.length + failures.length > 0)
    expect([...member.logs, ...failures][0]).toMatch(cause)
    expect(await member.call('connected')).toBe(false)
  }

  test('a private CA is trusted only when it is given', async () => {
    const { ca, url } = await secureRelay()
    await converse(await joined('java', url, { ca }), await joined('node', url, { ca }))
    await turnedAway('java', url, {}, /certificate was not accepted.*trusting/)
    await turnedAway('java', url, { ca: authority().issue().files.ca }, /certificate was not accepted/)
  })

  test.each(services)('%s refuses a certificate for another host', async (client) => {
    const { ca, url } = await secureRelay('DNS:elsewhere.invalid')
    await turnedAway(client, url, { ca }, /certificate was not accepted. It is for another host name/)
  })

  test.each(services)('%s names a host with no dot to a front that picks its certificate by name', async (client) => {
    const { issue } = authority()
    const [other, own] = [issue('DNS:elsewhere.invalid'), issue('DNS:localhost')]
    const { url } = await startRelay({ services })
    const front = createServer(other, (socket) => {
      pipeline(socket, connect(Number(new URL(url).port), '127.0.0.1'), socket, () => {})
    })
    front.addContext('localhost', own)
    await once(front.listen(0, '127.0.0.1'), 'listening')
    onTestFinished(() => void front.close())
    const member = await joined(client, `wss://localhost:${front.address().port}`, { ca: own.files.ca })
    expect(member.logs).toEqual([])
  })

  test.each(services)('%s is told to use ws:// for a plain relay', async (client) => {
    const { url } = await startRelay({ services })
    await turnedAway(client, url.replace('ws:', 'wss:'), {}, `The relay speaks plain ws://, not TLS. Use ${url}`)
  })

  test.each(services)('%s is told to use wss:// for a secure relay', async (client) => {
    await turnedAway(client, (await secureRelay()).plain, {}, 'If that port has TLS, use wss://')
  })
})
