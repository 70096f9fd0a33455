// Backends with one player each, and a service that floods them.
import { randomUUID } from 'node:crypto'
import { MessageBus, relayLink } from 'craftbus'
import { CHANNEL, serve } from './measure.ts'
import { logIn, startBackend } from './proxies.ts'

const uuid = randomUUID()
let backends
let bus
let offered = 0

serve({
  async listen(count) {
    backends = await Promise.all(Array.from({ length: count }, startBackend))
    return backends.map(({ port }) => port)
  },
  async join(url, ports) {
    for (const [index, backend] of backends.entries()) (await logIn(ports[`s${index + 1}`], backend)).server.resume()
    bus = new MessageBus(relayLink(url, { token: 'flooder' }), CHANNEL, 'flooder')
    await bus.register()
  },
  start(perSecond) {
    const started = performance.now()
    setInterval(() => {
      for (; offered < ((performance.now() - started) * perSecond) / 1000; offered++) bus.publish('changed', uuid)
    }, 5)
  },
  offered: () => offered,
})
