import { expect, test } from 'vitest'
import { CHANNEL } from '../support/basics.ts'
import { rawNetwork } from '../support/raw.ts'
import { bytes, plugin } from '../support/wire.ts'

/** Releases that minecraft-protocol cannot speak, with the ids that ViaVersion gives them. */
const RELEASES = [
  {
    name: '26.3',
    protocol: 777,
    ids: {
      payloadToClient: 0x18,
      payloadToServer: 0x16,
      playLogin: 0x32,
      startConfiguration: 0x78,
      acknowledgeConfiguration: 0x10,
      configPayloadToClient: 1,
      configPayloadToServer: 2,
      finishConfiguration: 3,
      acknowledgeFinish: 3,
    },
  },
]
const MARK = bytes(0x7f)

test.each(RELEASES)('$name is relayed and filtered, in play and in configuration', async ({ protocol, ids }) => {
  const { join } = await rawNetwork()
  const [a, b] = [await join('a', { protocol, ids }), await join('b', { protocol, ids })]
  a.server.send(plugin(ids.payloadToClient, CHANNEL, 'hello'))
  expect(await b.server.next()).toEqual(plugin(ids.payloadToServer, CHANNEL, 'hello'))
  const expectFiltered = async (toServer, toClient) => {
    a.client.send(plugin(toServer, CHANNEL, 'forged'), MARK)
    a.server.send(plugin(toClient, CHANNEL, 'private'), MARK)
    expect([await a.server.next(), await a.client.next()]).toEqual([MARK, MARK])
  }
  await expectFiltered(ids.payloadToServer, ids.payloadToClient)
  await a.reconfigure()
  await expectFiltered(ids.configPayloadToServer, ids.configPayloadToClient)
})
