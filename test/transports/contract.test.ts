import { MemoryNetwork } from '../../src/testing/index.ts'
import { playerTransport } from '../../src/transports/minecraft/index.ts'
import { CONTRACT_CHANNELS, transportContract } from '../support/contract.ts'
import { joinPlayer, startServer } from '../support/minecraft.ts'
import { startProxy } from '../support/raw.ts'
import { startRelay } from '../support/relay.ts'

transportContract('memory', () => {
  const network = new MemoryNetwork()
  return { a: network.service('a'), b: network.service('b'), c: network.service('c') }
})

transportContract('link', async () => {
  const { link } = await startRelay({ channels: CONTRACT_CHANNELS, services: ['a', 'b', 'c'] })
  return { a: link('a'), b: link('b'), c: link('c') }
})

transportContract('player', async () => {
  const [a, b, c] = [await startServer(), await startServer(), await startServer()]
  const relay = await startProxy({ a: a.port, b: b.port, c: c.port }, { channels: CONTRACT_CHANNELS })
  for (const name of ['a', 'b', 'c']) await joinPlayer(relay.port(name))
  return { a: playerTransport(a.server), b: playerTransport(b.server), c: playerTransport(c.server) }
})
