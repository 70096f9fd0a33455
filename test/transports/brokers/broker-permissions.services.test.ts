import { mkdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { CHANNEL, member, tempDir, until } from '../../support/basics.ts'
import {
  brokerTransport,
  joinBroker,
  managed,
  natsConfig,
  reaches,
  redisAdmin,
  refusalOf,
} from '../../support/brokers.ts'
import { startRelay } from '../../support/relay.ts'
import { startNats, startRedis } from '../../support/servers.ts'

const SUBJECT = `craftbus.${CHANNEL}`
const LEAST = '+publish +subscribe +unsubscribe +ping &craftbus.*'

/** A server whose account `app` has the given rules. `refusals` counts what it has turned down. */
const ACCOUNTS = {
  async redis(rules) {
    const { port, url } = await managed(startRedis())
    const admin = redisAdmin(port)
    const set = (next = LEAST) => admin.acl('SETUSER', 'app', 'reset', 'on', '>secret', ...next.split(' '))
    await set(rules)
    const refusals = async () => (await admin.acl('LOG')).reduce((sum, entry) => sum + entry[1], 0)
    return { set, refusals, admin, open: url, url: url.replace('//', '//app:secret@') }
  },
  async nats(rules) {
    const text = (next = 'publish: "craftbus.>", subscribe: "craftbus.>"') =>
      `authorization { users = [{ user: all, password: all }, { user: app, password: secret, permissions: { ${next} } }] }`
    const args = natsConfig(text(rules))
    const server = await managed(startNats(args))
    const set = (next) => {
      writeFileSync(args[1], text(next))
      process.kill(server.pid, 'SIGHUP')
    }
    const refusals = () => server.output.split('Violation').length - 1
    return {
      set,
      refusals,
      open: server.url.replace('//', '//all:all@'),
      url: server.url.replace('//', '//app:secret@'),
    }
  },
}

const RULES = {
  redis: {
    publish: `${LEAST} -publish`,
    subscribe: `${LEAST} -subscribe`,
    relays: `${LEAST} resetchannels &${SUBJECT}`,
    channel: `${LEAST} resetchannels &craftbus.relays`,
  },
  nats: {
    publish: 'publish: { deny: ">" }',
    subscribe: 'subscribe: { deny: ">" }',
    relays: `publish: "${SUBJECT}", subscribe: "${SUBJECT}"`,
    channel: 'publish: "craftbus.relays", subscribe: "craftbus.relays"',
  },
}

async function network(name, rules) {
  const account = await ACCOUNTS[name](rules)
  const relay = await startRelay({ services: ['bot'], broker: { url: account.url } })
  const [bot, other] = [await relay.service('bot'), await joinBroker(account.open, 'other')]
  const named = () =>
    relay.logger.lines.filter((line) => !/^info|Dropped a message|may not have reached/.test(line)).sort()
  const refused = (times) => until(async () => (await account.refusals()) >= times)
  return { account, relay, bot, other, named, refused }
}

describe.each(Object.keys(ACCOUNTS))('%s', (name) => {
  const rules = RULES[name]

  test('the least permissions that the docs give are enough', async () => {
    const { account, bot, other, named } = await network(name)
    await Promise.all([reaches(bot, other, 'out'), reaches(other, bot, 'in')])
    expect([named(), await account.refusals()]).toEqual([[], 0])
  })

  test('a ban on publishing is named once for each subject, and its end brings a gap', async () => {
    const { account, relay, bot, other, named, refused } = await network(name, rules.publish)
    bot.bus.publish('t', 'lost')
    await refused(6)
    await reaches(other, bot, 'in')
    expect(named()).toEqual([SUBJECT, 'craftbus.relays'].map((each) => expect.stringContaining(`publish on ${each}:`)))
    expect([...bot.gaps, ...other.gaps]).toEqual([])
    await account.set()
    await until(() => other.gaps.length > 0 && relay.logger.has(`now allows publishing on ${SUBJECT}`))
    await reaches(bot, other, 'out')
  })

  test('a ban on subscribing is named once for each subject, and its end brings a gap', async () => {
    const { account, bot, other, named, refused } = await network(name, rules.subscribe)
    await refused(6)
    expect(named()).toEqual(
      [SUBJECT, 'craftbus.relays'].map((each) => expect.stringContaining(`subscribe to ${each}:`)),
    )
    expect(await refusalOf(account.url)).toMatchObject({ code: 'REFUSED', message: expect.stringContaining(SUBJECT) })
    expect([...bot.gaps, ...other.gaps]).toEqual([])
    await account.set()
    await until(() => bot.gaps.length > 0 && other.gaps.length > 0)
    await reaches(other, bot, 'in')
  })

  test('a relay that may not use the relays subject says so once, and carries its channels', async () => {
    const { bot, other, named, refused } = await network(name, rules.relays)
    await refused(2)
    await Promise.all([reaches(bot, other, 'out'), reaches(other, bot, 'in')])
    expect([named(), bot.gaps, other.gaps]).toEqual([[expect.stringContaining('craftbus.relays')], [], []])
  })

  test('a channel that is taken away is named once, after one reconnect', async () => {
    const { account, relay, bot, named, refused } = await network(name)
    await account.set(rules.channel)
    await until(() => relay.logger.has(`subscribe to ${SUBJECT}`))
    await refused((await account.refusals()) + 1)
    expect([named(), bot.gaps]).toEqual([
      [expect.stringContaining(SUBJECT), expect.stringContaining('No connection')],
      [],
    ])
  })
})

test('Redis needs no ping, unsubscribe, select, client or info', async () => {
  const { url, open, refusals } = await ACCOUNTS.redis('+publish +subscribe &craftbus.*')
  const transport = brokerTransport(`${url}/2`)
  const [app, other] = [await member(transport, 'app'), await joinBroker(open, 'other')]
  const leaver = await member(transport, 'leaver', { channel: 'other:channel' })
  await leaver.bus.unregister()
  // Two connections, each pinged for longer than a stall takes to show.
  await until(async () => (await refusals()) >= 13)
  await Promise.all([reaches(app, other, 'out'), reaches(other, app, 'in')])
  expect([app.gaps, [...app.logger.lines, ...leaver.logger.lines].sort()]).toEqual([
    [],
    [expect.stringContaining('lacks +ping'), expect.stringContaining('lacks +unsubscribe')],
  ])
})

test('a Redis that answers pings with MISCONF, as it cannot save, still carries messages', async () => {
  const dir = tempDir()
  const { port, url } = await managed(startRedis(['--dir', dir, '--save', '3600 1']))
  mkdirSync(join(dir, 'dump.rdb'))
  const admin = redisAdmin(port)
  const [a, b] = [await joinBroker(url, 'a'), await joinBroker(url, 'b')]
  await admin.bgsave()
  await until(async () => Number(/MISCONF:count=(\d+)/.exec(await admin.info('errorstats'))?.[1]) >= 6)
  await reaches(a, b, 'still')
  expect([a, b].flatMap(({ gaps, logger }) => [...gaps, ...logger.lines])).toEqual([])
})
