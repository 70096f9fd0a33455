import { CraftbusError } from '../../base/errors.ts'
import type { ForwardedPlayer } from './forwarded-player.ts'
import type { Client, ProtocolServer } from './server.ts'

export type Admit = (player: ForwardedPlayer) => void
/** Runs at a connection's Login Start. It must call `admit` or kick. */
export type LoginCheck = (username: string, admit: Admit) => void

/** The name of the function that guards each server. */
const guards = new WeakMap<object, string>()

/** Velocity joins the lines of its secret file, so a file's line ends are no part of the secret. */
export function secretBytes(secret: string | Uint8Array | undefined): Buffer {
  const text = Buffer.from(secret ?? '').toString()
  return Buffer.from(text.replace(/[\r\n]/g, ''))
}

/** Holds back the server's own `login_start` listeners until a check admits the player. Its login timeout still runs. */
export function guardLogins(server: ProtocolServer, guard: string, checkFor: (client: Client) => LoginCheck): void {
  if (server.options['online-mode'] !== false) {
    const problem = "A server behind a proxy needs 'online-mode': false; the proxy checks accounts"
    throw new CraftbusError('INVALID_ARGUMENT', problem)
  }
  if (guards.has(server)) throw new CraftbusError('INVALID_ARGUMENT', `This server already has ${guards.get(server)}`)
  guards.set(server, guard)

  const uuids = new WeakMap<Client, string>()
  const { beforeLogin } = server.options
  server.options.beforeLogin = (client) => {
    // minecraft-protocol has just made up an offline UUID.
    client.uuid = uuids.get(client)
    beforeLogin?.(client)
  }

  const hold = (client: Client): void => {
    const check = checkFor(client)
    const resume = client.listeners('login_start')
    client.removeAllListeners('login_start')
    client.once('login_start', (login: { username: string }) =>
      check(login.username, ({ uuid, name, address, properties }) => {
        uuids.set(client, uuid)
        client.profile = { id: uuid.replaceAll('-', ''), name, properties }
        Reflect.defineProperty(client.socket, 'remoteAddress', { value: address, configurable: true })
        for (const listener of resume) listener.call(client, { ...login, username: name, playerUUID: uuid })
      }),
    )
  }
  server.on('connection', hold)
  for (const client of Object.values(server.clients)) hold(client)
}
