import { type IncomingMessage, STATUS_CODES } from 'node:http'
import type { Socket } from 'node:net'
import type { Duplex } from 'node:stream'
import { WebSocketServer } from 'ws'
import type { Logger } from '../../base/logger.ts'
import { clip } from '../../base/text.ts'
import { every } from '../../base/timing.ts'
import { allowsChannel } from '../../message/channel.ts'
import { decodeHeader, encodeHeader, HEADERS, SUBPROTOCOL } from '../../protocol/link/control.ts'
import { MAX_FRAME_BYTES } from '../../protocol/link/frames.ts'
import { twinWarning } from '../../protocol/tracking/tracker.ts'
import type { Events } from '../../relay/event-log.ts'
import type { Relay } from '../../relay/relay.ts'
import { explainEarlyEnd, logRefusal, resolveRefusals } from './link-refusals.ts'
import type { Caller, Ending, LinkContext, MemberConnection } from './member-connection.ts'
import { MemberSocket } from './member-socket.ts'
import { Services, type ServicesConfig } from './services.ts'

/** This is enough for a bot with many shards. */
const MAX_LINKS_PER_NAME = 256

/** The edge for linked members: it admits them over WebSocket, and knows them by name. */
export class LinkEdge {
  readonly services = new Services()
  accepting = true
  /** The open links of each name, under any token, since two fleets' patterns may overlap. */
  readonly #links = new Map<string, MemberSocket[]>()
  readonly #context: LinkContext
  readonly #relay: Relay
  readonly #hasPlayers: () => boolean
  readonly #timer: NodeJS.Timeout
  readonly #server = new WebSocketServer({
    noServer: true,
    clientTracking: false,
    autoPong: false,
    perMessageDeflate: false,
    maxPayload: MAX_FRAME_BYTES,
    handleProtocols: (offered) => offered.has(SUBPROTOCOL) && SUBPROTOCOL,
  })

  /** `hasPlayers` says whether game connections pass through this thread. */
  constructor(relay: Relay, hasPlayers: () => boolean, logger: Logger) {
    this.#relay = relay
    this.#hasPlayers = hasPlayers
    this.#context = {
      relay,
      subscribed: (connection, channel) => {
        resolveRefusals(relay.events, connection.caller)
        this.#warnOfTwins(connection, channel)
      },
      closed: (connection, ending) => this.#closed(connection, ending),
    }
    this.#timer = every(1000, logger, 'Checking who is alive', () => {
      for (const link of this.#all()) link.tick()
    })
  }

  /** A link stays up unless its token, its name or one of its channels is gone. */
  configure(config: ServicesConfig): void {
    this.services.configure(config, this.#relay.clock())
    for (const { connection } of this.#all()) {
      const { authorization, member } = connection.caller
      const service = this.services.find(authorization)
      if (service?.members.get(member.name) === member) connection.grant()
      else connection.end(service ? 'its name is no longer allowed' : 'its token was revoked', 'routine')
    }
    for (const { name, sessions, links } of this.#relay.channels.values()) {
      for (const session of sessions.all()) {
        if (session.via !== 'link') continue
        const grant = this.services.grantOf(session.section, session.name)
        if (!grant || !allowsChannel(grant.channels, name) || grant.publishOnly !== session.traits.publishOnly)
          links.revoke(session)
      }
    }
  }

  /** Names that two live links use on one channel, under a fleet's token. */
  duplicates(): string[] {
    const isTwin = ({ connection }: MemberSocket): boolean =>
      [...connection.subscriptions.keys()].some((channel) => this.#twinsOf(connection, channel).length > 0)
    return [...this.#links].filter(([, links]) => links.length > 1 && links.some(isTwin)).map(([name]) => name)
  }

  upgrade(request: IncomingMessage, socket: Duplex, head: Buffer): void {
    const caller = this.#identify(request)
    if ('member' in caller) {
      this.#server.handleUpgrade(request, socket, head, (webSocket) =>
        this.#add(new MemberSocket(webSocket, socket as Socket, caller, this.#context, this.#hasPlayers)),
      )
      return
    }
    const { status, error } = caller
    if (status !== 503) {
      const address = request.socket.remoteAddress ?? ''
      const kind = request.headers.authorization ? 'refused' : 'no-token'
      this.#refused({ name: decodeHeader(request.headers[HEADERS.name]), address, reason: error, kind })
      this.#relay.log.warn(`refused ${status}`, `Refused a link from ${address}: ${error}`)
    }
    const headers = ['connection: close', 'content-length: 0', `${HEADERS.reason}: ${encodeHeader(error)}`]
    socket.on('error', () => {})
    socket.end(`HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\n${headers.join('\r\n')}\r\n\r\n`, () => socket.destroy())
  }

  /** For a link's request that has come as plain HTTP. Returns the headers of its 426, or nothing for any other request. */
  refuseDowngraded({ headers, socket }: IncomingMessage): Record<string, string> | undefined {
    if (headers['sec-websocket-protocol'] !== SUBPROTOCOL) return undefined
    const reason = 'A reverse proxy has dropped the Upgrade and Connection headers. Make it pass them on to the relay'
    const kind = this.services.find(headers.authorization) ? 'refused' : 'no-token'
    this.#refused({
      name: decodeHeader(headers[HEADERS.name]),
      address: socket.remoteAddress ?? '',
      reason,
      kind,
    })
    return { [HEADERS.reason]: encodeHeader(reason) }
  }

  close(): void {
    clearInterval(this.#timer)
    for (const { connection } of this.#all()) connection.stop()
  }

  #all(): MemberSocket[] {
    return [...this.#links.values()].flat()
  }

  #named(name: string): MemberSocket[] {
    return this.#links.get(name) ?? []
  }

  #identify({ headers, socket }: IncomingMessage): Caller | { status: number; error: string } {
    if (!this.accepting) return { status: 503, error: 'It is stopping' }
    const { authorization } = headers
    const service = this.services.find(authorization)
    if (!service) return { status: 401, error: "The token matches no [services] entry in the relay's config" }
    const member = this.services.claim(service, decodeHeader(headers[HEADERS.name]))
    if ('error' in member) return member
    if (member.links >= MAX_LINKS_PER_NAME) {
      return { status: 429, error: `${member.name} already has ${MAX_LINKS_PER_NAME} links` }
    }
    const [client, channel] = [decodeHeader(headers[HEADERS.client]), decodeHeader(headers[HEADERS.channel])]
    return { member, authorization, address: socket.remoteAddress ?? '', client, channel }
  }

  #add(link: MemberSocket): void {
    const { member, client } = link.connection.caller
    for (const { connection } of this.#named(member.name)) {
      const { caller } = connection
      if (client && caller.client === client && caller.member === member)
        connection.end('it has reconnected', 'routine')
    }
    this.#links.set(member.name, [...this.#named(member.name), link])
    member.links++
    // One process keeps its client id through reconnects.
    if (client)
      this.#relay.events.add('link-opened', `${member.name} ${clip(client, 64)}`, { name: member.name }, 'minutes')
    link.connection.grant()
  }

  #closed(connection: MemberConnection, ending: Ending): void {
    const { member, address, client } = connection.caller
    const { name } = member
    const fault = ending.kind === 'routine' || ending.kind === 'closed' ? undefined : ending.reason
    const others = this.#named(name).filter((link) => link.connection !== connection)
    if (others.length > 0) this.#links.set(name, others)
    else this.#links.delete(name)
    member.links--
    // A link with no client id may only have published. Any other was of no use unless it subscribed.
    if (connection.hasSubscribed || !client) member.lastUse = { by: 'link', at: performance.now() }
    const { events } = this.#relay
    events.add(
      'link-closed',
      name,
      { name, lastFault: fault ?? events.find('link-closed', name)?.lastFault },
      'minutes',
    )
    if (!connection.hasSubscribed && ending.kind !== 'routine')
      this.#refused({ name, address, ...explainEarlyEnd(connection.caller, ending) })
    if (fault) this.#relay.log.warn(`cut ${member.group}`, `Cut off the service ${name}: ${fault}`)
  }

  #refused(refusal: Events['link-refused']): void {
    logRefusal(this.#relay.events, this.services, refusal)
  }

  #twinsOf(connection: MemberConnection, channel: string): MemberSocket[] {
    const { member, authorization } = connection.caller
    const hears = ({ subscriptions }: MemberConnection): boolean =>
      subscriptions.get(channel)?.reader.session.traits.leaving === false
    if (!hears(connection) || !this.services.find(authorization)?.config.names) return []
    return this.#named(member.name).filter((link) => link.connection !== connection && hears(link.connection))
  }

  #warnOfTwins(newcomer: MemberConnection, channel: string): void {
    const [twin] = this.#twinsOf(newcomer, channel)
    twin?.ifAlive(() => {
      if (!this.#twinsOf(newcomer, channel).includes(twin)) return
      const { name, group } = newcomer.caller.member
      const message = twinWarning(name, channel)
      this.#relay.log.warn(`twin ${group}`, message)
      for (const connection of [twin.connection, newcomer]) connection.tell({ op: 'warning', channel, message })
    })
  }
}
