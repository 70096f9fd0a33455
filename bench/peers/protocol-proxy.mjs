// A filtering proxy on minecraft-protocol, at its cheapest: it parses each packet, but forwards the raw bytes.
import mc from 'minecraft-protocol'

const [listen, port] = process.argv[2].split(':').map(Number)
const common = { host: '127.0.0.1', version: '1.20.1', keepAlive: false, hideErrors: true }
const server = mc.createServer({ ...common, port: listen, 'online-mode': false })
server.on('playerJoin', (client) => {
  const backend = mc.createClient({ ...common, port, username: client.username })
  const forward = (from, to) => {
    from.on('error', () => {}).on('end', () => to.end())
    from.on(
      'packet',
      (packet, { state }, raw) => state === 'play' && packet.channel !== 'bench:sync' && to.writeRaw(raw),
    )
  }
  forward(client, backend)
  forward(backend, client)
})
server.on('listening', () => console.log('ready'))
