// The real relay and the real link client, joined by timers in place of sockets. For `withVirtualClock`.
import { deserialize, serialize } from 'node:v8'
import { deferred, growth } from '../../src/base/timing.ts'
import { Bridge } from '../../src/edges/broker/bridge.ts'
import { MemberConnection } from '../../src/edges/link/member-connection.ts'
import { Services } from '../../src/edges/link/services.ts'
import { Backends } from '../../src/edges/pipes/backends.ts'
import { BatchReader } from '../../src/protocol/link/frames.ts'
import { Relay, TICK_MS } from '../../src/relay/relay.ts'
import { BackendNode } from '../../src/testing/memory-backend.ts'
import { unframe } from '../../src/testing/memory-link.ts'
import { LinkSubscription } from '../../src/transports/link/link-subscription.ts'

export const SILENT = { debug() {}, info() {}, warn() {}, error() {} }
/** As the relay's socket has it. */
const SILENCE_MS = 9000

/** Calls back in order, each after a delay of its own. */
function lane(latency) {
  let lastAt = 0
  return (arrive) => {
    lastAt = Math.max(lastAt, performance.now() + Math.ceil(latency()))
    setTimeout(arrive, lastAt - performance.now())
  }
}

export class VirtualRelay {
  core
  readonly connections = new Set<MemberConnection>()
  #process
  #saved

  /** `services` has sections beside the fleet, by name. Each one's token is its name. */
  constructor({ channel, broker = undefined, maxBytes = undefined, services = {} }) {
    Object.assign(this, { channel, broker, maxBytes, services })
    this.start()
  }

  get up() {
    return this.#process !== undefined
  }

  /** Keeps the state file of the last stop from the next start. */
  takeState() {
    const state = this.#saved
    this.#saved = undefined
    return state
  }

  start(state = this.#saved) {
    if (this.up) return
    const { stoppedAt = -Infinity, bytes } = state ?? {}
    const downMs = performance.now() - stoppedAt
    const saved = downMs <= 60_000 ? deserialize(bytes) : undefined
    const process = { alive: true, services: new Services() }
    const time = { now: () => performance.now(), soon: (callback) => setTimeout(() => process.alive && callback()) }
    this.#saved = undefined
    this.core = new Relay(SILENT, time, saved && { ...saved, now: saved.now + downMs }, this.maxBytes)
    this.core.configure([this.channel])
    this.backends = new Backends(this.core, SILENT)
    this.backends.carry([this.channel])
    const services = Object.entries({ all: { names: ['*'] }, bot: {}, ...this.services }).map(([name, limits]) => {
      return { name, tokens: [name], channels: [this.channel], publishOnly: false, ...limits }
    })
    process.services.configure({ services, servers: [], messagesPerSecond: 0 }, this.core.clock())
    process.timer = setInterval(() => this.core.tick(), TICK_MS)
    process.bridge = this.broker && new Bridge(this.broker.pipe(process, this), this.core, () => [], SILENT)
    void process.bridge?.start(saved?.completeOnBroker)
    this.#process = process
  }

  stop() {
    if (!this.up) return
    for (const connection of this.connections) connection.stop()
    this.backends.stop()
    this.#saved = {
      stoppedAt: performance.now(),
      bytes: serialize({ completeOnBroker: this.#process.bridge?.stop(), ...this.core.stop() }),
    }
    this.kill()
  }

  kill() {
    if (!this.up) return
    this.#process.alive = false
    clearInterval(this.#process.timer)
    void this.#process.bridge?.close()
    this.#process = undefined
    for (const { hangUp } of this.connections) hangUp('the connection closed')
    this.connections.clear()
  }

  /** A server in the players' path, with one player, until this relay ends. */
  backend(name) {
    const carry = (_sender, _to, _copies, arrive) => setTimeout(arrive)
    const backend = new BackendNode(name, {
      backends: this.backends,
      serve: () => () => {},
      runHandler: (run) => run(),
      carry,
    })
    backend.join()
    return backend
  }

  /** `line` leads to the member. */
  accept(name, client, line) {
    const { services } = this.#process
    const member = services.claim(services.find(`Bearer ${name}`) ?? services.find('Bearer all'), name)
    const closed = (ended) => this.connections.delete(ended)
    const connection = new MemberConnection(line, { member, client }, { relay: this.core, subscribed() {}, closed })
    for (const other of this.connections) if (other.caller.client === client) other.end('it has reconnected', 'routine')
    this.connections.add(Object.assign(connection, { hangUp: line.hangUp }))
    return connection
  }
}

/** One member's way to its relays. It is `open`, `swallows` all bytes, or `refuses` new connections. */
export class VirtualRoute {
  state = 'open'
  /** The relay's writes find the link full, as when its member reads slowly. */
  congested = false
  latency = () => 1
  /** Replaces fields of the client's text frames. */
  says = {}
  readonly #cuts = new Set<() => void>()
  readonly #drains = new Set<() => void>()
  #clients = 0

  constructor(...relays) {
    this.relays = relays
  }

  open(member) {
    const client = `${member.serverId} ${performance.now()} ${Math.random()} ${this.#clients++}`
    const dials = this.relays.map((relay, index) => ({
      name: `relay ${index}`,
      dial: (events) => this.#dial(relay, member.serverId, client, events),
    }))
    return new LinkSubscription(dials, member)
  }

  /** Resets its connections, and loses what is on them. */
  cut() {
    for (const cut of this.#cuts) cut()
  }

  /** The member's process dies. What it has written still arrives, and it never dials again. */
  kill() {
    this.killed = true
    for (const cut of this.#cuts) cut('gently')
  }

  decongest() {
    this.congested = false
    for (const drain of this.#drains) drain()
  }

  #dial(relay, name, client, { frame, lost }) {
    const route = this
    const [up, down] = [lane(() => this.latency()), lane(() => this.latency())]
    const opened = deferred()
    const pongs = []
    const link = { whole: true, received: 0, heardAt: performance.now(), member: 'open' }
    let connection
    const isLinked = () => relay.connections.has(connection)
    // After one lost byte, nothing more gets through.
    const carry = (send, arrive) => {
      if (this.state === 'swallows') link.whole = false
      if (link.whole) send(() => link.whole !== 'reset' && arrive())
    }
    const toMember = (arrive) =>
      carry(down, () => {
        link.received++
        if (link.member === 'open' && !this.killed) arrive()
      })
    const toRelay = (arrive) =>
      this.killed ||
      carry(up, () => {
        link.heardAt = performance.now()
        if (isLinked()) arrive()
      })
    const endMember = (reason) => {
      if (link.member !== 'open' || this.killed) return
      for (const pong of pongs.splice(0)) pong.reject(new Error(reason))
      lost(new Error(reason))
    }
    const endRelay = (kind, reason) => isLinked() && connection.onClosed({ kind, reason })
    const deliver = (data, binary) =>
      toMember(() => {
        opened.resolve()
        frame(data, binary)
      })
    const line = {
      get full() {
        return route.congested
      },
      write: (slices) => unframe(Buffer.concat(slices), deliver),
      send: (data) => deliver(Buffer.from(data), typeof data !== 'string'),
      expectPings() {},
      hangUp: (reason) => toMember(() => endMember(reason)),
      end: (reason, kind) => {
        line.hangUp(reason)
        endRelay(kind, reason)
      },
    }
    const drain = () => isLinked() && connection.onDrain()
    const cut = (how) => {
      if (how === 'gently') return carry(up, () => endRelay('closed', 'closed'))
      link.whole = 'reset'
      endRelay('closed', 'reset')
      endMember('reset')
    }
    const watch = setInterval(() => {
      if (isLinked() && performance.now() - link.heardAt >= SILENCE_MS) line.end('it stopped answering', 'silent')
      if (isLinked() || link.member === 'open') return
      clearInterval(watch)
      this.#cuts.delete(cut)
      this.#drains.delete(drain)
    }, 1000)
    this.#cuts.add(cut)
    this.#drains.add(drain)
    if (!this.killed)
      carry(up, () => {
        if (!relay.up || this.state === 'refuses') return line.hangUp('refused')
        connection = relay.accept(name, client, line)
        connection.grant()
      })
    return {
      opened: opened.promise,
      writable: true,
      heard: growth(() => link.received),
      send: (data) =>
        toRelay(() => {
          if (typeof data === 'string')
            return connection.onControl(Buffer.from(JSON.stringify({ ...JSON.parse(data), ...this.says })))
          for (const batch = new BatchReader(data); batch.next(); ) connection.onMessage(batch)
        }),
      ping: () => {
        pongs.push(deferred())
        toRelay(() => connection.onPing(() => toMember(() => pongs.shift().resolve())))
        return pongs.at(-1).promise
      },
      destroy: () => {
        link.member = 'closed'
        toRelay(() => endRelay('closed', 'closed'))
      },
    }
  }
}

/** A broker between virtual relays. Each notices an outage at once, and its end within `redialMs`. */
export class VirtualBroker {
  readonly #ends = new Set()
  #up = true
  latency = () => 1
  redialMs = () => 100
  /** Says of a message whether the broker loses it, with no outage. */
  loses = () => false

  down(relay = undefined) {
    if (!relay) this.#up = false
    for (const end of this.#ends) {
      if (relay && end.relay !== relay) continue
      clearTimeout(end.timer)
      if (end.connected) end.member.disconnected?.()
      end.connected = false
    }
  }

  heal() {
    this.#up = true
    for (const end of this.#ends) if (!end.connected) this.#dial(end, this.redialMs())
  }

  pipe(process, relay) {
    return {
      open: (member) => {
        const confirmed = deferred()
        const end = { member, process, relay, confirmed, connected: false, lane: lane(() => this.latency()) }
        this.#ends.add(end)
        if (this.#up) this.#dial(end, 1)
        return {
          confirmed: confirmed.promise,
          get connected() {
            return end.connected
          },
          send: (data) => end.connected && process.alive && this.#publish(end, data),
          close: async () => void this.#ends.delete(end),
        }
      },
    }
  }

  #dial(end, ms) {
    clearTimeout(end.timer)
    end.timer = setTimeout(() => {
      end.connected = end.process.alive
      end.confirmed.resolve()
      if (end.connected) end.member.connected()
    }, ms)
  }

  #publish(from, data) {
    if (this.loses(Buffer.from(data))) return true
    for (const to of this.#ends) {
      if (to === from || to.member.channel !== from.member.channel || !to.connected) continue
      to.lane(() => to.connected && to.process.alive && to.member.receive(data))
    }
    return true
  }
}
