import { once } from 'node:events'
import { onTestFinished } from 'vitest'
import { WebSocket } from 'ws'
import { tokenOf } from './relay.ts'
import { bytes } from './wire.ts'

/** A member written from docs/link.md alone, which does not police itself. */
export async function rawLink(relay, section, headers = {}) {
  const socket = new WebSocket(relay.url, 'craftbus.v1', {
    headers: { authorization: `Bearer ${tokenOf(section)}`, ...headers },
    // A mask of zeros spares both ends a pass over each flood.
    generateMask() {},
  })
  onTestFinished(() => socket.terminate())
  const told = []
  const frames = []
  socket.on('message', (frame, binary) => (binary ? frames.push(frame) : told.push(JSON.parse(frame))))
  await once(socket, 'message')
  const send = (channel, ...messages) =>
    socket.send(
      bytes(channel.length, channel, ...messages.flatMap((data) => [data.length >> 8, data.length & 255, data])),
    )
  const settled = () => {
    socket.ping()
    return once(socket, 'pong')
  }
  const tell = (control) => {
    socket.send(JSON.stringify(control))
    return settled()
  }
  return { socket, told, frames, send, tell, settled }
}
