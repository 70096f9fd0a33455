// The cheapest TCP proxy in plain Node. Arguments: listen:backend port pairs.
import { once } from 'node:events'
import { connect, createServer } from 'node:net'

for (const pair of process.argv.slice(2)) {
  const [listen, port] = pair.split(':').map(Number)
  const server = createServer({ noDelay: true }, (client) => {
    const backend = connect({ host: '127.0.0.1', port, noDelay: true })
    client.on('error', () => backend.destroy())
    backend.on('error', () => client.destroy())
    client.pipe(backend).pipe(client)
  })
  await once(server.listen(listen, '127.0.0.1'), 'listening')
}
console.log('ready')
