// A minigame server, up to the moment that it is killed: it reads, finishes an update, and chats.
import { MessageBus, relayLink, SyncedCache } from 'craftbus'
import { CHANNEL, serve } from './measure.ts'

serve({
  async live(url, name) {
    const bus = new MessageBus(relayLink(url, { token: 'fleet' }), CHANNEL, name)
    const cache = new SyncedCache(bus, { type: 'changed', load: String })
    await bus.register()
    await cache.get('key-0')
    await cache.update(name, () => {})
    bus.publish('chat', 'gg')
    // The replies show that the relay has had all of that.
    await bus.requestAll('online')
  },
})
