import { once } from 'node:events'
import { createServer } from 'node:http'
import { expect, test } from 'vitest'
import { relayLink } from '../../../src/index.ts'
import { explainFailure, explainResponse } from '../../../src/transports/link/failures.ts'
import { freePort, until, watchedBus } from '../../support/basics.ts'
import { ADMIN, startRelay, tokenOf } from '../../support/relay.ts'

test.each([401, 403, 404])("a reverse proxy's own %d is retried until the relay is there", async (status) => {
  const port = await freePort()
  const proxy = createServer((_, response) => response.writeHead(status).end()).listen(port, '127.0.0.1')
  await once(proxy, 'listening')
  const { bus, logger } = watchedBus(relayLink(`ws://127.0.0.1:${port}`, { token: tokenOf('a') }), 'a')
  const registered = bus.register()
  await until(() => logger.has(`HTTP ${status} came from something that is not a relay`))
  await once(proxy.close(), 'close')
  await startRelay({ services: ['a'], link: { listen: port } })
  await registered
})

test('a URL with no port is named as that, and a redirect is logged without its query', () => {
  const refused = Object.assign(new Error('connect ECONNREFUSED'), { code: 'ECONNREFUSED' })
  expect(explainFailure(refused, new URL('ws://relay')).message).toMatch(/has no port, so it used 80\./)
  expect(explainFailure(refused, new URL('ws://relay:25580')).message).toBe('connect ECONNREFUSED')
  expect(explainResponse({ statusCode: 200, headers: {} }, new URL('wss://relay')).message).toMatch(/so it used 443\./)
  const redirect = { statusCode: 302, headers: { location: 'https://login/?secret=1' } }
  expect(explainResponse(redirect, new URL('wss://relay')).message).toMatch(/redirects to https:\/\/login\/\. /)
})

test('a bus whose channel is not in the config is a fault in the doctor', async () => {
  const relay = await startRelay({ services: ['a'] })
  const { bus } = watchedBus(relay.link('a'), 'a', { channel: 'misspelt:sync' })
  await expect(bus.register()).rejects.toMatchObject({ code: 'REFUSED' })
  const findings = async () => (await (await relay.http('doctor', ADMIN)).json()).findings
  await expect.poll(findings, { timeout: 40_000 }).toMatchObject([{ id: 'link-refused/a', level: 'fault' }])
})
