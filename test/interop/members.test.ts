// Java and TypeScript members together, on real relays.
import { writeFileSync } from 'node:fs'
import { describe, expect, onTestFinished, test } from 'vitest'
import { freePort, numbers, tempDir, until } from '../support/basics.ts'
import { authority } from '../support/credentials.ts'
import { rowFile, typeScriptMember } from '../support/driven.ts'
import { launch, spawnRelay, startRelay, tokenOf, writeConfig } from '../support/relay.ts'
import { released } from '../support/released.ts'
import { javaMembers } from './java-members.ts'

const CLIENTS = { java: javaMembers(), node: typeScriptMember }
const services = Object.keys(CLIENTS)

const RELAYS = {
  "today's": spawnRelay,
  '0.1': async (path) => {
    const relay = launch(process.execPath, ['--import', 'tsx', (await released('0.1')).cli, 'relay', '-c', path])
    await relay.says('relay ready')
    return relay
  },
}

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

describe.each(Object.keys(RELAYS))('on %s relay', (version) => {
  async function pair() {
    const { path, url } = await writeConfig({ services })
    const relay = await RELAYS[version](path)
    const members = [await joined('java', url), await joined('node', url)]
    const restart = async (meanwhile = async () => {}) => {
      await relay.kill()
      for (const member of members) await until(async () => !(await member.call('connected')))
      await meanwhile()
      await RELAYS[version](path)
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
    await RELAYS[version](path)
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

  const refused = (attempt, cause) =>
    expect(attempt).rejects.toMatchObject({ code: 'REFUSED', message: expect.stringMatching(cause) })

  test('a private CA is trusted only when it is given', async () => {
    const { ca, url } = await secureRelay()
    await converse(await joined('java', url, { ca }), await joined('node', url, { ca }))
    await refused(joined('java', url), /certificate was not accepted.*trusting/)
    await refused(joined('java', url, { ca: authority().issue().files.ca }), /certificate was not accepted/)
  })

  test.each(services)('%s refuses a certificate for another host', async (client) => {
    const { ca, url } = await secureRelay('DNS:elsewhere.invalid')
    await refused(joined(client, url, { ca }), /certificate was not accepted. It is for another host name/)
  })

  test.each(services)('%s is told to use ws:// for a plain relay', async (client) => {
    const { url } = await startRelay({ services })
    await refused(joined(client, url.replace('ws:', 'wss:')), `The relay speaks plain ws://, not TLS. Use ${url}`)
  })

  test.each(services)('%s is told to use wss:// for a secure relay', async (client) => {
    const member = await open(client, (await secureRelay()).plain)
    member.call('register').catch(() => {})
    await until(() => member.logs.length > 0)
    expect(member.logs[0]).toContain('If the relay has TLS, use wss://')
  })
})
