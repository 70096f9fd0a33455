// Today's code beside the released code, on the wire.
import { describe, expect, onTestFinished, test } from 'vitest'
import * as today from '../../src/index.ts'
import { CHANNEL, freePort, numbers, recorder, until } from '../support/basics.ts'
import { CLI, launch, spawnRelay, tokenOf, writeConfig } from '../support/relay.ts'
import { released } from '../support/released.ts'

const old = await released('0.1')

const RELAYS = {
  "today's": spawnRelay,
  '0.1': (path) => launch(process.execPath, ['--import', 'tsx', old.cli, 'relay', '-c', path]).says('relay ready'),
}

async function join({ MessageBus, relayLink, SyncedCache }, { url }, id) {
  const logger = recorder()
  const bus = new MessageBus(relayLink(url, { token: tokenOf(id) }), CHANNEL, id, { track: true, logger })
  const member = { bus, logger, heard: [], gaps: [], asked: 0, loads: 0 }
  member.cache = new SyncedCache(bus, { type: 'changed', load: () => ++member.loads })
  bus.subscribe('t', ({ payload }) => member.heard.push(payload))
  bus.respond('who', () => `${id} ${++member.asked}`)
  bus.on('gap', (gap) => member.gaps.push(gap))
  onTestFinished(() => bus.unregister())
  await bus.register()
  return member
}

describe.each(Object.keys(RELAYS))('on %s relay', (version) => {
  test('a 0.1 member and a new one exchange messages, requests and invalidations, and track each other', async () => {
    const config = await writeConfig({ services: { old: {}, new: { types: ['t', 'who', 'changed'] } } })
    await RELAYS[version](config.path)
    const [before, now] = [await join(old.library, config, 'old'), await join(today, config, 'new')]
    await until(() => before.bus.members()[0] === 'new' && now.bus.members()[0] === 'old')
    for (const [from, to] of [
      [before, now],
      [now, before],
    ]) {
      from.bus.publish('t', 'all')
      from.bus.send(to.bus.serverId, 't', 'direct')
      expect(await from.bus.request(to.bus.serverId, 'who')).toBe(`${to.bus.serverId} 1`)
      expect(to.heard).toEqual(['all', 'direct'])
      const held = await to.cache.get('k')
      from.cache.announce('k')
      await until(() => to.cache.peek('k').value > held)
    }
    const held = await before.cache.get('k')
    now.cache.announceAll()
    await until(() => before.cache.peek('k').value > held)
    expect(before.gaps.splice(0)).toEqual([{ reason: 'announced', origin: 'new' }])
    // 0.1 takes this for a request to someone else.
    expect(await now.bus.requestAll('who', '', { timeout: 50 })).toEqual({ replies: new Map(), missing: ['old'] })
    await now.bus.unregister()
    await until(() => before.bus.members().length === 0)
    expect([before, now].flatMap(({ gaps, logger }) => [...gaps, ...logger.lines])).toEqual([])
  })

  test('a wrong server id is refused to both, with the cause', async () => {
    const config = await writeConfig({ services: ['a'] })
    await RELAYS[version](config.path)
    for (const { MessageBus, relayLink } of [old.library, today]) {
      const bus = new MessageBus(relayLink(config.url, { token: tokenOf('a') }), CHANNEL, 'b')
      await expect(bus.register()).rejects.toThrow(/belongs to the service a/)
    }
  })
})

test("0.1 workers on today's relay share the requests", async () => {
  const config = await writeConfig({ services: ['bot', 'hub'] })
  await spawnRelay(config.path)
  const workers = [await join(old.library, config, 'bot'), await join(old.library, config, 'bot')]
  const hub = await join(today, config, 'hub')
  await Promise.all(numbers(20).map(() => hub.bus.request('bot', 'who')))
  expect(workers.map(({ asked }) => asked)).toEqual([10, 10])
})

describe.each([
  ['0.1', "today's", ['--import', 'tsx', old.cli]],
  ["today's", '0.1', [CLI]],
])('%s commands on %s relay', (_, relay, cli) => {
  test('doctor, tap and publish work', async () => {
    const config = await writeConfig({ servers: { hub: await freePort() }, services: ['bot'] })
    await RELAYS[relay](config.path)
    await join(today, config, 'bot')
    const run = (...args) => launch(process.execPath, [...cli, ...args, '-c', config.path])
    const [doctor, tap] = [run('doctor'), run('tap')]
    expect([await doctor.exited, doctor.output]).toEqual([1, expect.stringContaining('backend-down/hub')])
    await tap.says('Watching')
    expect(await run('publish', 't', 'hello').exited).toBe(0)
    await tap.says('"hello" -> ')
  })
})
