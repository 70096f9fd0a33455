// What the members of two relays are told when the broker between them fails.
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { openBroker } from '../../../src/edges/broker/open.ts'
import { Message, SyncedCache } from '../../../src/index.ts'
import { ROLL_CALL } from '../../../src/message/reserved.ts'
import { newRun, numbered } from '../../../src/protocol/tracking/numbering.ts'
import { CHANNEL, numbers, recorder, until } from '../../support/basics.ts'
import { managed } from '../../support/brokers.ts'
import { spawnRelay, startRelay, tokenOf, writeConfig } from '../../support/relay.ts'
import { route } from '../../support/route.ts'
import { startNats, startRedis } from '../../support/servers.ts'

const services = { fleet: { names: ['game-*'] }, site: {} }

/** Sends bytes of the test's own making. */
async function onBroker(url) {
  const member = { channel: CHANNEL, serverId: 'other', logger: recorder(), receive() {}, connected() {} }
  const subscription = openBroker(url).open(member)
  onTestFinished(() => subscription.close())
  await subscription.confirmed
  return subscription
}

describe.each([
  ['redis', startRedis],
  ['nats', startNats],
])('%s', (scheme, start) => {
  test.each(['SIGTERM', 'SIGKILL'])(
    "a POST /publish that a relay took without its broker is a gap for the other's members, after %s and a restart",
    async (signal) => {
      const broker = await managed(start())
      const path = await route(broker.port)
      const config = await writeConfig({ services, broker: { url: `${scheme}://127.0.0.1:${path.port}` } })
      const cutOff = await spawnRelay(config.path)
      // With a member, a clean stop leaves a state file.
      const near = await config.fleet('fleet', 'game-near')
      const far = await (await startRelay({ services, broker: { url: broker.url } })).fleet('fleet', 'game-far')
      await until(() => near.bus.members().includes('game-far') && far.bus.members().includes('game-near'))
      path.block()
      await cutOff.says('No connection')
      const receipt = await config.http('publish', tokenOf('site'), { type: 't', payload: 'alice' })
      expect((await receipt.json()).skipped).toEqual([{ name: 'broker', reason: 'broker-down' }])
      cutOff.child.kill(signal)
      await cutOff.exited
      expect(far.gaps).toEqual([])
      path.resume()
      await spawnRelay(config.path)
      await until(() => far.gaps.length > 0)
      expect([far.gaps, far.heard]).toEqual([[{ reason: 'announced' }], []])
    },
  )

  test('an outage costs each of 40 members one gap and one re-read, though one relay is back later', async () => {
    const broker = await managed(start())
    const late = await route(broker.port)
    const urls = [broker.url, `${scheme}://127.0.0.1:${late.port}`]
    const relays = await Promise.all(urls.map((url) => startRelay({ services, broker: { url } })))
    const members = await Promise.all(numbers(40, 'game-').map((id, at) => relays[at % 2].fleet('fleet', id)))
    await until(() => members.every(({ bus }) => bus.members().length === 39))
    let value = 'old'
    const caches = members.map(({ bus }) => {
      const load = vi.fn(() => value)
      const cache = new SyncedCache(bus, { type: 'changed', load })
      onTestFinished(() => cache.close())
      return { cache, load }
    })
    await Promise.all(caches.map(({ cache }) => cache.get('key')))
    const connected = () => relays.map(({ daemon }) => Number(daemon.bridge.connected)).join('')
    const allPublish = (payload) => members.forEach(({ bus }) => void bus.publish('t', payload))

    late.block()
    await broker.kill()
    await until(() => connected() === '00')
    value = 'new'
    allPublish('while down')
    await broker.start()
    await until(() => connected() === '10')
    allPublish('while one is down')
    // Others that return call the roll too, so the late relay's call comes just after one of theirs.
    const others = await onBroker(broker.url)
    late.resume()
    await until(() => others.send(new Message(ROLL_CALL, 'other').encode()) && connected() === '11')
    await until(() => caches.every(({ cache }) => cache.peek('key').value === 'new'))
    expect(caches.map(({ load }) => load.mock.calls.length)).toEqual(Array(40).fill(2))

    allPublish('after')
    await until(() => members.every(({ heard }) => heard.filter((payload) => payload === 'after').length === 39))
    // A hole in the numbers of `marker` is reported after every hole that the relays have seen before.
    others.send(numbered({ ...newRun(), sequence: 1 }, new Message('mark', 'marker')))
    await until(() => members.every(({ gaps }) => gaps.some(({ origin }) => origin === 'marker')))
    for (const { gaps } of members)
      expect(gaps).toEqual([{ reason: 'announced' }, { reason: 'mid-sequence', origin: 'marker' }])
  })
})
