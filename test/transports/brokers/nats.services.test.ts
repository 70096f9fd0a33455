import { inspect } from 'node:util'
import { expect, test } from 'vitest'
import { CHANNEL, freePort, until } from '../../support/basics.ts'
import { joinBroker, managed, natsConfig, reaches, refusalOf, tempFile } from '../../support/brokers.ts'
import { authority, natsOperator, natsTls } from '../../support/credentials.ts'
import { startRelay } from '../../support/relay.ts'
import { startNats } from '../../support/servers.ts'

/** Starts nodes of one cluster. The first is the seed. */
async function cluster(args = []) {
  const seed = await freePort()
  const node = (port, more) =>
    managed(startNats(['--cluster_name', 'c', '--cluster', `nats://127.0.0.1:${port}`, ...more, ...args]))
  const first = await node(seed, [])
  const grow = async () => {
    const next = await node(await freePort(), ['--routes', `nats://127.0.0.1:${seed}`])
    await until(() => next.output.includes('Route connection created'))
    return next
  }
  return { first, grow }
}

test.each([
  ['dies', (node) => node.kill()],
  ['hangs', (node) => process.kill(node.pid, 'SIGSTOP')],
])('when the one given node %s, members move to a node that joined after them', async (_, fail) => {
  const { first, grow } = await cluster()
  const relay = await startRelay({ services: ['bot'], broker: { url: first.url } })
  const [bot, direct] = [await relay.service('bot'), await joinBroker(first.url, 'direct')]
  const far = await joinBroker((await grow()).url, 'far')
  await Promise.all([reaches(far, bot, 'before'), reaches(far, direct, 'before')])
  await fail(first)
  await until(() => bot.gaps.length > 0 && direct.gaps.length > 0)
  await Promise.all([reaches(bot, far, 'relayed'), reaches(direct, far, 'direct')])
})

test("a node that is advertised by address may have the given node's certificate", async () => {
  const { ca, issue } = authority()
  const { first, grow } = await cluster(natsTls(issue('DNS:localhost').files))
  const join = ({ port }, id) => joinBroker(`tls://localhost:${port}`, id, { tls: { ca } })
  const far = await join(await grow(), 'far')
  const near = await join(first, 'near')
  await reaches(far, near, 'before')
  await first.kill()
  await until(() => near.gaps.length > 0)
  await reaches(near, far, 'after')
})

test('a .creds file works for a relay and a direct member, and a wrong one is refused without its seed', async () => {
  const { config, creds } = natsOperator()
  const { url } = await managed(startNats(natsConfig(config)))
  const relay = await startRelay({
    services: ['bot'],
    broker: { url, 'credentials-file': tempFile('user.creds', creds) },
  })
  await reaches(await relay.service('bot'), await joinBroker(url, 'direct', { credentials: creds }), 'signed')
  const stranger = natsOperator()
  for (const [credentials, fault] of [
    [undefined, /NATS refused/],
    [stranger.creds, /NATS refused/],
    [stranger.seed, /not the contents of a \.creds file/],
    [stranger.creds.replace(stranger.seed, stranger.seed.slice(0, -3)), /not the contents of a \.creds file/],
  ]) {
    const error = await refusalOf(url, { credentials })
    expect(error).toMatchObject({ code: 'REFUSED', message: expect.stringMatching(fault) })
    expect(inspect(error)).not.toContain(stranger.seed.slice(0, 20))
  }
})

test('a subject past max_subscriptions is named, and the others carry on', async () => {
  const { url } = await managed(startNats(natsConfig('max_subscriptions: 2')))
  const channels = [CHANNEL, 'second:sync', 'third:sync']
  const relay = await startRelay({ channels, services: ['bot'], broker: { url } })
  await until(() => relay.logger.has('craftbus.third:sync: its max_subscriptions is reached'))
  expect(relay.logger.has(`craftbus.${CHANNEL}:`)).toBe(false)
  await reaches(await joinBroker(url, 'direct'), await relay.service('bot'), 'heard')
})
