// What the operator can still see of a sender that the relay turns away.

import { expect, test } from 'vitest'
import { until, watchedBus } from '../support/basics.ts'
import { ADMIN, startRelay } from '../support/relay.ts'

const statusOf = async (relay) => (await relay.http('status', ADMIN)).json()

test('a token that this relay has never known is a fault, and a tile, under the address that it comes from', async () => {
  const relay = await startRelay({ services: ['store'] })
  await relay.http('publish', 'replaced-before-the-start', { type: 't' })
  const { findings, drops } = await statusOf(relay)
  expect(drops).toMatchObject([{ name: '(unknown)', reason: 'wrong-token', count: 1 }])
  expect(findings).toMatchObject([{ id: 'post-refused/127.0.0.1/401', level: 'fault', members: ['127.0.0.1'] }])
})

test('a post with no token from the same address, as behind a reverse proxy, does not hide that fault', async () => {
  const relay = await startRelay({ services: ['store'] })
  for (const token of ['replaced-before-the-start', undefined]) await relay.http('publish', token, { type: 't' })
  expect((await statusOf(relay)).findings.map(({ level }) => level)).toEqual(['fault', 'note'])
})

test("one plugin's link does not hide the misspelt channel of another on that server", async () => {
  const relay = await startRelay({ services: ['hub'] })
  await expect(watchedBus(relay.link('hub'), 'hub', { channel: 'my:synk' }).bus.register()).rejects.toThrow()
  await until(() => relay.daemon.core.events.list('link-refused').length === 1)
  await relay.service('hub')
  expect((await statusOf(relay)).findings).toMatchObject([
    { id: 'link-refused/hub', level: 'note', members: ['hub'], cause: expect.stringContaining('another plugin') },
  ])
})
