// Java members on two relays that share a broker.
import { expect, onTestFinished, test } from 'vitest'
import { numbers, until } from '../support/basics.ts'
import { managed } from '../support/brokers.ts'
import { spawnRelay, tokenOf, writeConfig } from '../support/relay.ts'
import { route } from '../support/route.ts'
import { startRedis } from '../support/servers.ts'
import { javaMembers } from './shared-jvm.ts'

const open = javaMembers()
const services = { servers: { names: ['game-*'] }, bot: {}, store: {} }

/** Each relay has a way of its own to the broker. */
async function twoRelays() {
  const { port } = await managed(startRedis())
  const start = async () => {
    const toBroker = await route(port)
    const config = await writeConfig({ services, broker: { url: `redis://127.0.0.1:${toBroker.port}` } })
    return { ...config, toBroker, process: await spawnRelay(config.path) }
  }
  return Promise.all([start(), start()])
}

async function join({ url }, section, id = section) {
  const member = await open({ urls: url, token: tokenOf(section), id })
  onTestFinished(() => member.call('unregister'))
  await member.call('respond', 'who', 'echo')
  await member.call('register')
  return member
}

const gapsOf = ({ events }) => events.filter((event) => event.startsWith('gap '))
const knows = (member, others) => until(async () => (await member.call('members')).length === others)

test('a request for workers on two relays runs once', async () => {
  const [one, two] = await twoRelays()
  const workers = [await join(one, 'bot'), await join(two, 'bot')]
  const askers = [await join(one, 'servers', 'game-1'), await join(two, 'servers', 'game-2')]
  for (const worker of workers) await worker.call('respond', 'job', 'record')
  for (const member of [...workers, ...askers]) await knows(member, 2)
  // A reply from across the broker shows that each relay has heard what the other's worker handles.
  for (const worker of workers) for (const { id } of askers) await worker.call('request', id, 'who', '')
  const jobs = numbers(20)
  await Promise.all(jobs.map((job, at) => askers[at % 2].call('request', 'bot', 'job', job)))
  for (const asker of askers) await asker.call('publish', 't', 'last')
  await until(() => workers.every(({ events }) => events.filter((event) => event.endsWith(': last')).length === 2))
  const ran = workers.flatMap(({ events }) => events.filter((event) => event.startsWith('ran ')))
  expect(ran.sort()).toEqual(jobs.map((job) => `ran ${job}`).sort())
})

test('a broker outage that outlasts the members beyond it is one gap for each', async () => {
  const relays = await twoRelays()
  const members = await Promise.all(numbers(10, 'game-').map((id, at) => join(relays[at % 2], 'servers', id)))
  for (const member of members) await knows(member, 9)
  for (const member of members) await member.call('publish', 't', 'before')
  for (const { events } of members) await until(() => events.filter((event) => event.endsWith(': before')).length === 9)
  for (const { toBroker } of relays) toBroker.block()
  for (const member of members) await member.call('publish', 't', 'lost')
  for (const member of members) await knows(member, 4)
  for (const { toBroker } of relays) toBroker.resume()
  for (const member of members) await knows(member, 9)
  await until(() => members.every((member) => gapsOf(member).length > 0))
  for (const member of members) expect((await member.call('requestAll', 'who', '')).missing).toEqual([])
  expect(members.map(gapsOf)).toEqual(members.map(() => ['gap announced']))
})

test("a relay that took a POST without its broker, and restarted, gives the other's members a gap", async () => {
  const [one, two] = await twoRelays()
  const [near, far] = [await join(one, 'servers', 'game-1'), await join(two, 'servers', 'game-2')]
  await knows(far, 1)
  await near.call('unregister')
  await knows(far, 0)
  one.toBroker.block()
  await one.process.says('No connection to')
  const response = await one.http('publish', tokenOf('store'), { type: 't', payload: 'lost' })
  expect((await response.json()).skipped).toEqual([{ name: 'broker', reason: 'broker-down' }])
  one.process.child.kill('SIGTERM')
  await one.process.exited
  expect(gapsOf(far)).toEqual([])
  one.toBroker.resume()
  await spawnRelay(one.path)
  await until(() => gapsOf(far).length > 0)
  expect(gapsOf(far)).toEqual(['gap announced'])
})
