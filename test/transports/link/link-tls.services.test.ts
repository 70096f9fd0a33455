import { expect, test } from 'vitest'
import { relayLink } from '../../../src/index.ts'
import { member, until, watchedBus } from '../../support/basics.ts'
import { craftbus } from '../../support/command.ts'
import { certificate, startRelay, tokenOf } from '../../support/relay.ts'

test('TLS works with a trusted certificate, for the commands too, and is refused with another', async () => {
  const { cert, key, ca } = certificate()
  const relay = await startRelay({ services: ['a'], link: { 'cert-file': cert, 'key-file': key } })
  const url = relay.url.replace('ws:', 'wss:')
  const a = await member(relayLink(url, { token: tokenOf('a'), tls: { ca } }), 'a')
  expect(await craftbus(['publish', 't', 'secure', '--config', relay.path])).toMatchObject({ code: 0 })
  await until(() => a.heard[0] === 'secure')
  await expect(watchedBus(relayLink(url, { token: tokenOf('a') }), 'a').bus.register()).rejects.toThrow(
    /certificate was not accepted/,
  )
})
