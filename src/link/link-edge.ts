import { type IncomingMessage, STATUS_CODES } from 'node:http'
import type { Socket } from 'node:net'
import type { Duplex } from 'node:stream'
import { WebSocketServer } from 'ws'
import { type Logger, QuietLog } from '../base/logger.ts'
import { every } from '../base/timing.ts'
import type { Router } from '../relay/router.ts'
import { FrameCache } from './frame-cache.ts'
import { LinkHistory } from './link-history.ts'
import type { LinkedMember } from './linked-member.ts'
import { type Caller, type LinkContext, MemberConnection } from './member-connection.ts'
import { Roster } from './roster.ts'
import { Services, type ServicesConfig } from './services.ts'
import { standIn } from './stand-in.ts'
import { decodeHeader, encodeHeader, HEADERS, MAX_FRAME_BYTES, SUBPROTOCOL } from './wire.ts'

/** Enough for a bot with many shards. */
const MAX_LINKS_PER_NAME = 256

/** The edge for linked members: it admits them over WebSocket, and makes each name a receiver. */
export class LinkEdge {
  readonly services = new Services()
  readonly history = new LinkHistory()
  accepting = true
  /** By name. Two fleets' patterns may overlap. */
  readonly #connections = new Map<string, MemberConnection[]>()
  readonly #rosters = new Map<string, Roster>()
  readonly #context: LinkContext
  readonly #log: QuietLog
  readonly #timer: NodeJS.Timeout
  readonly #sockets = new WebSocketServer({
    noServer: true,
    clientTracking: false,
    autoPong: false,
    perMessageDeflate: false,
    maxPayload: MAX_FRAME_BYTES,
    handleProtocols: (offered) => offered.has(SUBPROTOCOL) && SUBPROTOCOL,
  })

  constructor(router: Router, logger: Logger) {
    this.#log = new QuietLog(logger)
    this.#context = {
      router,
      frames: new FrameCache(),
      roster: (channel) => this.#roster(channel),
      subscribed: (connection, channel) => {
        this.history.subscribed(connection.caller)
        this.#warnOfTwins(connection, channel)
      },
      closed: (connection, fault) => this.#closed(connection, fault),
    }
    router.observers.add({
      takesBursts: true,
      routed: (envelope) => envelope.label?.trailer && this.#roster(envelope.channel).hear(envelope),
    })
    router.observers.add(standIn(router))
    this.#timer = every(1000, logger, 'Checking who is alive', () => {
      for (const roster of this.#rosters.values()) roster.tick()
    })
  }

  /** A link stays up unless its token, its name or one of its channels is gone. */
  configure(config: ServicesConfig): void {
    this.services.configure(config)
    for (const connection of this.#all()) {
      const { authorization, member } = connection.caller
      const service = this.services.find(authorization)
      if (service?.members.get(member.name) === member) connection.grant()
      else connection.socket.close(service ? 'its name is no longer allowed' : 'its token was revoked')
    }
  }

  /** Names that two live links use on one channel, under a fleet's token. */
  duplicates(): string[] {
    const isTwin = (link: MemberConnection): boolean =>
      [...link.interests.keys()].some((channel) => this.#twinsOf(link, channel).length > 0)
    return [...this.#connections].filter(([, links]) => links.length > 1 && links.some(isTwin)).map(([name]) => name)
  }

  upgrade(request: IncomingMessage, socket: Duplex, head: Buffer): void {
    const caller = this.#identify(request)
    if ('member' in caller) {
      this.#sockets.handleUpgrade(request, socket, head, (webSocket) =>
        this.#add(new MemberConnection(webSocket, socket as Socket, caller, this.#context)),
      )
      return
    }
    const { status, error } = caller
    if (status !== 503) {
      const address = request.socket.remoteAddress ?? ''
      const kind = request.headers.authorization ? 'refused' : 'no-token'
      this.history.refused({ name: decodeHeader(request.headers[HEADERS.name]), address, reason: error, kind })
      this.#log.warn(`refused ${status}`, `Refused a link from ${address}: ${error}`)
    }
    const headers = ['connection: close', 'content-length: 0', `${HEADERS.reason}: ${encodeHeader(error)}`]
    socket.on('error', () => {})
    socket.end(`HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\n${headers.join('\r\n')}\r\n\r\n`, () => socket.destroy())
  }

  close(): void {
    clearInterval(this.#timer)
    for (const { socket } of this.#all()) socket.close('the relay is stopping')
    this.#log.close()
  }

  #all(): MemberConnection[] {
    return [...this.#connections.values()].flat()
  }

  #roster(channel: string): Roster {
    let roster = this.#rosters.get(channel)
    if (!roster) {
      roster = new Roster(channel)
      this.#rosters.set(channel, roster)
    }
    return roster
  }

  #identify({ headers, socket }: IncomingMessage): Caller | { status: number; error: string } {
    if (!this.accepting) return { status: 503, error: 'It is stopping' }
    const { authorization } = headers
    const service = this.services.find(authorization)
    if (!service) return { status: 401, error: "The token matches no [services] entry in the relay's config" }
    const member = this.services.claim(service, decodeHeader(headers[HEADERS.name]))
    if ('error' in member) return member
    if (member.links.length >= MAX_LINKS_PER_NAME) {
      return { status: 429, error: `${member.name} already has ${MAX_LINKS_PER_NAME} links` }
    }
    return { member, authorization, address: socket.remoteAddress ?? '', client: decodeHeader(headers[HEADERS.client]) }
  }

  #add(connection: MemberConnection): void {
    const { member, client } = connection.caller
    for (const { caller, socket } of this.#linksNamed(member)) {
      if (client && caller.client === client && caller.member === member) socket.close('it has reconnected')
    }
    this.#setLinks(member, [...this.#linksNamed(member), connection])
    this.history.opened(member.name, client)
    connection.grant()
  }

  #closed(connection: MemberConnection, fault: string | undefined): void {
    const { member, address } = connection.caller
    const { name, channels } = member.grant
    member.lastUse = { by: 'link', at: performance.now() }
    this.history.closed(name, fault)
    // A client compares its channel with the grant by itself, and just leaves.
    if (!connection.hasSubscribed && !fault) {
      const reason = `It left without subscribing, as a bus does whose channel is not one of ${channels.join(', ')}`
      this.history.refused({ name, address, reason, kind: 'left' })
    }
    this.#setLinks(
      member,
      this.#linksNamed(member).filter((other) => other !== connection),
    )
    if (fault) this.#log.warn(`cut ${member.name}`, `Cut off the service ${member.name}: ${fault}`)
  }

  #linksNamed({ name }: LinkedMember): MemberConnection[] {
    return this.#connections.get(name) ?? []
  }

  #setLinks(member: LinkedMember, links: MemberConnection[]): void {
    if (links.length > 0) this.#connections.set(member.name, links)
    else this.#connections.delete(member.name)
    member.links = links.filter(({ caller }) => caller.member === member)
    const { receivers } = this.#context.router
    if (member.links.length > 0) receivers.add(member)
    else receivers.delete(member)
  }

  #twinsOf(link: MemberConnection, channel: string): MemberConnection[] {
    const { member, authorization } = link.caller
    const subscribed = this.#linksNamed(member).filter(
      ({ interests }) => interests.get(channel)?.state === 'subscribed',
    )
    if (subscribed.length < 2 || !subscribed.includes(link) || !this.services.find(authorization)?.config.names)
      return []
    return subscribed.filter((other) => other !== link)
  }

  #warnOfTwins(newcomer: MemberConnection, channel: string): void {
    const [twin] = this.#twinsOf(newcomer, channel)
    twin?.ifAlive(() => {
      if (!this.#twinsOf(newcomer, channel).includes(twin)) return
      const { name, group } = newcomer.caller.member
      const message = `Two live links share the server id ${name} on ${channel}, and ignore each other. Give each its own`
      this.#log.warn(`twin ${group}`, message)
      for (const link of [twin, newcomer]) link.tell({ op: 'warning', channel, message })
    })
  }
}
