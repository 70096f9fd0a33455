import { expect, test } from 'vitest'
import { freePort, member, tempDir, until } from '../../support/basics.ts'
import {
  brokerTransport,
  joinBroker,
  managed,
  reaches,
  redisAdmin,
  refusalOf,
  startSentinel,
} from '../../support/brokers.ts'
import { launch, startRelay } from '../../support/relay.ts'
import { startRedis } from '../../support/servers.ts'

const refused = (pattern) => ({ code: 'REFUSED', message: expect.stringMatching(pattern) })

/** A master, its replica and a Sentinel, all with passwords. The URL also lists a Sentinel that is down. */
async function replicated() {
  const common = () => ['--dir', tempDir(), '--requirepass', 'd@ta', '--masterauth', 'd@ta']
  const master = await managed(startRedis([...common(), '--repl-diskless-sync-delay', '0']))
  const replica = await managed(startRedis([...common(), '--replicaof', '127.0.0.1', `${master.port}`]))
  await until(() => replica.output.includes('Finished with success'))
  const account = 'user watcher on >w@tch +sentinel|get-master-addr-by-name'
  const sentinel = await startSentinel(master.port, ['sentinel auth-pass mymaster d@ta', 'requirepass admin', account])
  const admin = redisAdmin(sentinel.port, { password: 'admin' })
  await until(async () => /master-link-status,ok/.test(await admin.call('sentinel', 'replicas', 'mymaster')))
  const hosts = `127.0.0.1:${await freePort()},127.0.0.1:${sentinel.port}`
  const url = `redis+sentinel://:d%40ta@${hosts}/mymaster?sentinelUsername=watcher&sentinelPassword=w%40tch`
  return { master, replica, admin, url }
}

test.each([
  ['the master dies', ({ master }) => master.kill()],
  [
    'an operator asks for one, and the old master stays up',
    ({ admin }) => admin.call('sentinel', 'failover', 'mymaster'),
  ],
])('a relay and a direct member follow a failover when %s, with a gap', async (_, failOver) => {
  const servers = await replicated()
  const relay = await startRelay({ services: ['bot'], broker: { url: servers.url } })
  const [bot, direct] = [await relay.service('bot'), await joinBroker(servers.url, 'direct')]
  await reaches(direct, bot, 'before')
  await failOver(servers)
  await until(() => bot.gaps.length > 0 && direct.gaps.length > 0)
  const onNewMaster = await joinBroker(`redis://:d%40ta@127.0.0.1:${servers.replica.port}`, 'new')
  await Promise.all([reaches(bot, onNewMaster, 'relayed'), reaches(direct, onNewMaster, 'direct')])
  await reaches(direct, bot, 'after')
  expect(relay.logger.lines.join()).not.toMatch(/d(@|%40)ta|w(@|%40)tch/)
})

test('a member that published on a replaced master tells those who moved before it', async () => {
  const { url, admin, replica } = await replicated()
  const late = await joinBroker(url, 'late')
  const early = await joinBroker(`redis://:d%40ta@127.0.0.1:${replica.port}`, 'early')
  late.bus.publish('t', 'on the old master')
  await admin.call('sentinel', 'failover', 'mymaster')
  await until(() => late.logger.has('Sentinel has made'))
  await until(() => early.gaps.some(({ origin }) => origin === 'late'))
})

test('losing every Sentinel is logged, and costs no gap', async () => {
  const sentinel = await startSentinel((await managed(startRedis())).port)
  const url = `redis+sentinel://127.0.0.1:${sentinel.port}/mymaster`
  const [a, b] = [await joinBroker(url, 'a'), await joinBroker(url, 'b')]
  await sentinel.kill()
  await until(() => a.logger.has('No Sentinel answers'))
  await reaches(a, b, 'still')
  expect([a.gaps, a.logger.lines.length]).toEqual([[], 1])
})

test('each mix-up between Redis and Sentinel is refused by name', async () => {
  const master = await managed(startRedis())
  const { port } = await startSentinel(master.port, ['user app on >secret +subscribe +publish &*'])
  const locked = await startSentinel(master.port, ['requirepass admin'])
  for (const [url, fault] of [
    [`redis://127.0.0.1:${port}`, /Sentinel's.*redis\+sentinel:/],
    [`redis://app:secret@127.0.0.1:${port}`, /Sentinel's.*redis\+sentinel:/],
    [`redis+sentinel://127.0.0.1:${master.port}/mymaster`, /not a Sentinel's/],
    [`redis+sentinel://127.0.0.1:${port}/other`, /no master called other/],
    [`redis+sentinel://127.0.0.1:${locked.port}/mymaster`, /Sentinel refused.*sentinelPassword/],
  ]) {
    expect(await refusalOf(url)).toMatchObject(refused(fault))
  }
})

test('a script that unregisters exits by itself', async () => {
  const { port } = await startSentinel((await managed(startRedis())).port)
  const script = `
    import { MessageBus } from 'craftbus'
    import { redisTransport } from 'craftbus/redis'
    const bus = new MessageBus(redisTransport('redis+sentinel://127.0.0.1:${port}/mymaster'), 'a:b', 'a')
    await bus.register()
    await bus.unregister()`
  expect(await launch(process.execPath, ['--input-type=module', '-e', script]).exited).toBe(0)
})

test('a member on a replica hears the master, and is warned when it publishes', async () => {
  const { master, replica } = await replicated()
  const join = ({ port }, id, track) => member(brokerTransport(`redis://:d%40ta@127.0.0.1:${port}`), id, { track })
  const [onMaster, onReplica] = [await join(master, 'a', true), await join(replica, 'b', false)]
  await reaches(onMaster, onReplica, 'heard')
  expect(onReplica.logger.lines).toEqual([])
  onReplica.bus.publish('t', 'unheard')
  expect([onMaster.logger.lines, onReplica.logger.lines]).toEqual([[], [expect.stringContaining('It is a replica')]])
  // A tracked member publishes a heartbeat as it joins.
  expect((await join(replica, 'c', true)).logger.lines).toEqual([expect.stringContaining('It is a replica')])
})
