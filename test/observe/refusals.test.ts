// What the operator can still see of a sender that the relay turns away.

import { expect, test } from 'vitest'
import { CHANNEL, until, watchedBus } from '../support/basics.ts'
import { rawLink } from '../support/raw-link.ts'
import { startRelay } from '../support/relay.ts'
import { statusOf } from '../support/watching.ts'

test('a token that this relay has never known is a fault, and a tile, under the address that it comes from', async () => {
  const relay = await startRelay({ services: { store: { 'publish-only': true } } })
  await relay.http('publish', 'replaced-before-the-start', { type: 't' })
  const { findings, drops } = await statusOf(relay)
  expect(drops).toMatchObject([{ name: '(unknown)', reason: 'wrong-token', count: 1 }])
  expect(findings).toMatchObject([{ id: 'post-refused/127.0.0.1/401', level: 'fault', members: ['127.0.0.1'] }])
})

test('a post with no token from the same address, as behind a reverse proxy, does not hide that fault', async () => {
  const relay = await startRelay({ services: { store: { 'publish-only': true } } })
  for (const token of ['replaced-before-the-start', undefined]) await relay.http('publish', token, { type: 't' })
  expect((await statusOf(relay)).findings.map(({ level }) => level)).toEqual(['fault', 'note'])
})

test("one plugin's link does not hide the misspelt channel of another on that server", async () => {
  const relay = await startRelay({ services: ['hub'] })
  await expect(watchedBus(relay.link('hub'), 'hub', { channel: 'my:synk' }).bus.register()).rejects.toThrow()
  await until(() => relay.daemon.core.events.list('link-refused').length === 1)
  await relay.service('hub')
  expect((await statusOf(relay)).findings).toMatchObject([
    { id: 'link-refused/hub', level: 'note', members: [], cause: expect.stringContaining('another plugin') },
  ])
})

test('a client of 0.3 does not say its channel, so both causes of an early end are given', async () => {
  const relay = await startRelay({ channels: ['*'], services: ['hub'] })
  ;(await rawLink(relay, 'hub', { 'craftbus-client': 'old' })).socket.terminate()
  await until(() => relay.daemon.core.events.list('link-refused').length === 1)
  expect((await statusOf(relay)).findings).toMatchObject([
    { level: 'fault', cause: expect.stringMatching(/was cut before it had subscribed, or .* needs its channel named/) },
  ])
})

test('a job that only publishes over a link is not missing afterwards, and a bus that was cut off at once is', async () => {
  const relay = await startRelay({ services: ['job', 'hub'] })
  ;(await rawLink(relay, 'job')).socket.close()
  ;(await rawLink(relay, 'hub', { 'craftbus-client': 'one', 'craftbus-channel': CHANNEL })).socket.terminate()
  await until(() => relay.daemon.core.events.list('link-closed').length === 2)
  const ids = (await statusOf(relay)).findings.map(({ id }) => id)
  expect(ids.filter((id) => id.startsWith('member-missing'))).toEqual(['member-missing/hub'])
})
