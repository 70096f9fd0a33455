import { connect, type Socket } from 'node:net'
import { formatAddress } from '../../base/address.ts'
import { canCarry } from '../../protocol/channels.ts'
import { ConnectionFilter, type FilterEvents } from '../../protocol/connection-filter.ts'
import type { Progress } from '../../protocol/frame-walker.ts'
import { loginDisconnect } from '../../protocol/frames.ts'
import type { Change } from '../../protocol/states.ts'
import type { Envelope } from '../../relay/envelope.ts'
import type { Backend } from './backend.ts'
import type { Carrier } from './carrier-pool.ts'
import { type ProxyContext, SOCKET_OPTIONS } from './context.ts'
import type { Players } from './players.ts'
import { type Side, Splice } from './splice.ts'

const CONNECT_MS = 5000
/** How long `FE` or `FE 01` may stand alone before it is taken for an old ping. */
const LEGACY_PING_MS = 500
/** For a peer to read the last bytes, which may hold a kick reason. */
const LINGER_MS = { ending: 30_000, refused: 2000 }

/**
 * - `dialling`: until the backend's socket connects
 * - `logging-in`: until the backend accepts the login. A ping gets no further
 * - `accepted`: until the proxy next speaks. This and `open` have no deadline
 * - `open`: the proxy has gone on with the login
 * - `ending`: one side has ended, and the other's last bytes still pass
 * - `refused`: the relay has ended it, and passes nothing more
 */
type Stage = 'dialling' | 'logging-in' | 'accepted' | 'open' | 'ending' | 'refused' | 'closed'

export interface PassageOwner {
  /** The owner may now move the passage to a backend that it knows under another spelling. */
  reached(backend: Backend, address: string): void
  closed(passage: Passage): void
}

/** One connection through the relay, from its accept to its close, and as a carrier in between. */
export class Passage implements Carrier {
  backend: Backend
  readonly #context: ProxyContext
  readonly #owner: PassageOwner
  readonly #splice: Splice
  readonly #filter: ConnectionFilter
  #stage: Stage = 'dialling'
  #deadline: NodeJS.Timeout
  #login: ReturnType<Players['join']> | undefined

  constructor(client: Socket, backend: Backend, context: ProxyContext, owner: PassageOwner) {
    this.backend = backend
    this.#context = context
    this.#owner = owner
    this.#splice = new Splice(client, context, {
      dial: () => this.#dial(),
      readClient: (data) => this.#readClient(data),
      readBackend: (data) => {
        this.backend.heardAt = performance.now()
        return this.#filter.readBackend(data)
      },
      failed: (error) => this.refuse(this.backend.explainFault(error)),
      evict: () => this.#evict(),
      ended: (side) => this.#onEnd(side),
      unstalled: () => this.backend.pool.wake(),
      closed: () => this.#enter('closed'),
    })
    this.#filter = new ConnectionFilter(this.#filterEvents(), this.#splice.toBackend.add, this.#splice.toClient.add)
    this.#deadline = setTimeout(() => this.#timeOut(), context.limits.loginSeconds * 1000)
  }

  get inWorld(): boolean {
    return (this.#stage === 'open' || this.#stage === 'accepted') && this.#filter.inWorld
  }

  get available(): boolean {
    const { toBackend, toClient } = this.#splice
    return this.inWorld && !toBackend.stalled && !(this.backend.gateway && toClient.stalled)
  }

  get leaving(): boolean {
    return this.#login?.player.isLeaving(this) ?? false
  }

  supports(channel: string): boolean {
    return canCarry(this.#filter.protocol, channel)
  }

  carry(envelope: Envelope): void {
    this.#filter.inject(this.#context.framesOf(envelope))
    this.#splice.toBackend.flushSoon()
    if (this.backend.gateway) this.#splice.toClient.flushSoon()
  }

  registerChannels(): void {
    this.#filter.registerChannels()
    this.#splice.toBackend.flush()
  }

  /** Ends the connection. A client that is logging in is told why. */
  refuse(reason: string): void {
    if (this.#stage === 'refused' || this.#stage === 'closed') return
    this.#enter('refused')
    if (this.#filter.states.backend === 'login') {
      // A player who is switching stays where they are, and must not be sent to a lobby.
      const text = this.#login?.player.inWorld ? reason : this.#context.withFallback(reason)
      this.#splice.toClient.add(loginDisconnect(text, this.#filter.threshold))
    }
    this.#passOnEnd('backend')
  }

  #passOnEnd(from: Side): void {
    // BungeeCord ends a ping at a reply or an error. After a clean close it waits for ever.
    if (from === 'backend' && this.#filter.states.backend === 'ping') this.#splice.resetIfUnanswered()
    this.#splice.passOnEnd(from)
  }

  #enter(stage: Stage): void {
    if (this.#stage === 'closed') return
    this.#stage = stage
    if (stage === 'logging-in') return
    clearTimeout(this.#deadline)
    if (stage === 'open') this.backend.abandonedLogins = 0
    if (stage === 'accepted' || stage === 'open') return
    this.backend.pool.remove(this)
    if (stage !== 'ending') this.#splice.discardInput()
    if (stage === 'ending' || stage === 'refused') {
      this.#deadline = setTimeout(() => this.#splice.destroy(), LINGER_MS[stage])
    } else {
      this.#login?.leave()
      this.#owner.closed(this)
    }
  }

  #filterEvents(): FilterEvents {
    return {
      channels: this.#context.router.channels,
      gateway: this.backend.gateway,
      idsFor: (protocol) => this.#context.protocols.get(protocol),
      changed: (change) => this.#onChange(change),
      named: (name) => {
        this.#login = this.#context.players.join(name, this)
      },
      kicked: (reason) => this.backend.refusedLogin(reason),
      message: (channel, data) => this.backend.published(channel, data),
      dropped: (channel, reason) => this.backend.dropped(channel, reason, this.#login?.name),
      listening: (channels, listens) => this.backend.announced(channels, listens),
    }
  }

  #onChange(change: Change): void {
    if (this.#stage !== 'logging-in') this.backend.pool.wake()
    // A PROXY header is passed on first, and so the backend may have connected before the handshake.
    else if (change === 'loginHandshake') this.backend.addCarrier(this)
    else if (change === 'loginSuccess' || change === 'loginSuccessIntoPlay') {
      this.backend.acceptedLogin()
      this.#enter('accepted')
    }
  }

  #readClient(data: Buffer): Progress {
    if (this.#stage === 'accepted') this.#enter('open')
    const progress = this.#filter.readClient(data)
    if (this.#filter.states.client === 'opening' && data.length <= 2) {
      setTimeout(() => {
        this.#filter.clientPaused(this.#splice.fromClient.unread)
        this.#splice.flush()
      }, LEGACY_PING_MS).unref()
    }
    return progress
  }

  /** A host name is resolved each time. */
  #dial(): Socket {
    const socket = connect({ ...this.backend.address, ...SOCKET_OPTIONS, timeout: CONNECT_MS })
    const down = (error: unknown): void => this.refuse(this.backend.explainDial(error))
    socket.once('timeout', () => socket.destroy(new Error('no answer'))).once('error', down)
    return socket.once('connect', () => {
      socket.setTimeout(0).off('error', down)
      this.#context.checkFilesLeft()
      const address = formatAddress({ host: socket.remoteAddress ?? '', port: socket.remotePort ?? 0 })
      this.#owner.reached(this.backend, address)
      if (this.#stage !== 'dialling') return
      this.#enter('logging-in')
      if (this.#filter.states.backend === 'login') this.backend.addCarrier(this)
    })
  }

  #onEnd(side: Side): void {
    const stage = this.#stage
    if (side === 'backend' && stage === 'logging-in' && this.#filter.states.backend === 'login')
      this.backend.refusedLogin('')
    if (side === 'client' && stage === 'accepted') this.backend.abandonedLogins++
    if (stage !== 'ending' && stage !== 'refused') this.#enter('ending')
    this.#passOnEnd(side)
  }

  #timeOut(): void {
    const { name } = this.backend
    if (this.#filter.states.backend === 'login')
      this.backend.warn(
        'login',
        `A login to ${name} took over limits.login-seconds (${this.#context.limits.loginSeconds})`,
      )
    this.refuse('The login took too long.')
  }

  #evict(): void {
    const why = 'limits.total-read-ahead-mib is reached, and it held the most in unfinished frames for the longest'
    this.backend.warn('memory', `Closed a connection to ${this.backend.name}: ${why}`)
    this.refuse('The network is overloaded. Try again in a moment.')
  }
}
