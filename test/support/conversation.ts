// Plays the relay's side of test/scenarios/link.json against a client. The file's "about" explains its steps.
import { deepStrictEqual, equal, ok, rejects } from 'node:assert/strict'
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { setTimeout as sleep } from 'node:timers/promises'
import { inspect, isDeepStrictEqual } from 'node:util'
import { test } from 'vitest'
import { WebSocketServer } from 'ws'
import { BatchReader, encodeBatch } from '../../src/link/batch.ts'
import { encodedSize, Message } from '../../src/message/message.ts'
import { readTrailer, withTrailer } from '../../src/message/trailer.ts'
import { CHANNEL } from './basics.ts'

const { parts, scenarios } = JSON.parse(readFileSync(new URL('../scenarios/link.json', import.meta.url), 'utf8'))

const PATIENCE_MS = 30_000
const WAITING_CALLS = ['register', 'unregister', 'request', 'requestAll']
const ADDRESSED = ['craftbus:direct', 'craftbus:request', 'craftbus:reply']

/** Names a client's random values in the order that they appear, so that a script can refer to them. */
class Labels {
  readonly #values = new Map()

  of(kind, value) {
    for (let count = 1; ; count++) {
      const label = `${kind}${count}`
      if (!this.#values.has(label)) this.#values.set(label, value)
      if (this.#values.get(label) === value) return label
    }
  }

  value(label) {
    return this.#values.get(label)
  }
}

function encode(message, labels) {
  if (typeof message === 'string') return Buffer.from(message, 'hex')
  const [type, origin, body, run, sequence] = message
  const pack = ({ payload, id, ...header }) =>
    `${JSON.stringify({ ...header, id: labels.value(id) ?? id })}\n${payload}`
  const built = new Message(type, origin, typeof body === 'object' ? pack(body) : body)
  if (!run) return built.encode()
  return withTrailer(built, encodedSize(built), { instance: labels.value(run) ?? run.padStart(16, '0'), sequence })
}

function decode(bytes, labels) {
  const message = Message.decode(bytes)
  if (!message) return bytes.toString('hex')
  const { type, origin, payload } = message
  const unpack = (split) => {
    const body = { ...JSON.parse(payload.slice(0, split)), payload: payload.slice(split + 1) }
    return type === 'craftbus:request' ? { ...body, id: labels.of('id', body.id) } : body
  }
  const fields = [type, origin, ADDRESSED.includes(type) ? unpack(payload.indexOf('\n')) : payload]
  const trailer = readTrailer(bytes)
  if (bytes.length !== encodedSize(message) + (trailer ? 16 : 0)) return bytes.toString('hex')
  return trailer ? [...fields, labels.of('run', trailer.instance), trailer.sequence] : fields
}

async function next(queue, expected) {
  const deadline = performance.now() + PATIENCE_MS
  while (queue.length === 0) {
    if (performance.now() > deadline) throw new Error(`Nothing came, in place of ${inspect(expected)}`)
    await sleep(2)
  }
  return queue.shift()
}

/** One or more ports that do only what they are told, but for answering pings. */
class ScriptedRelay {
  readonly urls: string[] = []
  readonly dials: { port: number; request; tcp; head }[] = []
  readonly labels = new Labels()
  readonly #servers: ReturnType<typeof createServer>[] = []
  readonly #sockets = new Set<{ destroy(): void }>()
  readonly #started = performance.now()
  /** Of the latest link, since an earlier one's last frames are a race with its end. */
  frames: { frame: unknown; routine: boolean }[] = []
  link
  #heldPings: Buffer[] | undefined

  async listen() {
    const port = this.#servers.length + 1
    const server = createServer().listen(0, '127.0.0.1')
    this.#servers.push(server)
    server.on('connection', (tcp) => this.#sockets.add(tcp.on('error', () => {})))
    server.on('upgrade', (request, tcp, head) => this.dials.push({ port, request, tcp, head }))
    await once(server, 'listening')
    this.urls.push(`ws://127.0.0.1:${(server.address() as { port: number }).port}`)
  }

  accept({ request, tcp, head }) {
    const frames: typeof this.frames = []
    this.frames = frames
    this.#heldPings = undefined
    // What a timer could have sent by now may come between the frames that a script expects.
    const note = (frame, routineAfterMs = Infinity) =>
      frames.push({ frame, routine: performance.now() - this.#started > routineAfterMs })
    const server = new WebSocketServer({ noServer: true, autoPong: false, maxPayload: 128 * 1024 })
    server.handleUpgrade(request, tcp, head, (link) => {
      this.link = link
      link.on('error', (error) => note(`error: ${error.message}`))
      link.on('close', () => note('close'))
      link.on('pong', (data) => note(`pong ${data}`))
      link.on('ping', (data) => {
        note('ping', 1900)
        if (this.#heldPings) this.#heldPings.push(data)
        else link.pong(data)
      })
      link.on('message', (data: Buffer, binary) => {
        if (!binary) return note(JSON.parse(data.toString()))
        const batch = new BatchReader(data)
        while (batch.next()) {
          const message = decode(batch.message, this.labels)
          note(message, message[0] === 'craftbus:heartbeat' ? 4500 : Infinity)
        }
        if (batch.channel !== CHANNEL || !batch.whole) note(`a bad batch on ${batch.channel}`)
      })
    })
  }

  batch(channel, messages) {
    return encodeBatch(
      channel,
      messages.map((message) => encode(message, this.labels)),
    )
  }

  holdPongs() {
    this.#heldPings = []
  }

  releasePongs() {
    for (const data of this.#heldPings ?? []) this.link.pong(data)
    this.#heldPings = undefined
  }

  close() {
    for (const server of this.#servers) server.close()
    for (const tcp of this.#sockets) tcp.destroy()
  }
}

function verbs(relay: ScriptedRelay, member) {
  const results = new Map()
  const named = (text) => relay.urls.reduce((line, url, at) => line.replaceAll(url, `<url${at + 1}>`), text)
  let dial
  let mark = 0
  const inFragments = (data: Buffer, binary) => {
    for (let at = 0; at < data.length; at += 3) {
      relay.link.send(data.subarray(at, at + 3), { binary, fin: at + 3 >= data.length })
    }
  }
  return {
    call: async (name, ...args) => {
      const result = member.call(name, ...args.map((arg) => (arg.times ? arg.text.repeat(arg.times) : arg)))
      results.set(name, result)
      const settled = result.catch(() => {})
      if (!WAITING_CALLS.includes(name)) await settled
    },
    returns: async (name, value) => deepStrictEqual(await results.get(name), value),
    fails: (name, code, message) => rejects(results.get(name), { code, message }),
    waits: async (name) => {
      await member.call('connected')
      equal(await Promise.race([results.get(name), sleep(0, 'waiting')]), 'waiting')
    },
    event: async (...expected) => {
      for (const event of expected) equal(await next(member.events, event), event)
    },
    logs: async (line) => equal(named(await next(member.logs, line)), line),
    logsStart: async (start) => equal(named(await next(member.logs, start)).slice(0, start.length), start),
    mayLog: (start) => {
      if (named(member.logs[0] ?? '').startsWith(start)) member.logs.shift()
    },
    hangsUp: async () => {
      while ((await next(relay.frames, 'close')).frame !== 'close');
    },
    dials: async (port = 1, expected = {}) => {
      dial = await next(relay.dials, 'a dial')
      const { headers } = dial.request
      const client = headers['craftbus-client']
      const seen = { ...headers, 'craftbus-client': client && relay.labels.of('client', client) }
      const picked = Object.fromEntries(Object.keys(expected).map((name) => [name, seen[name] ?? null]))
      deepStrictEqual([dial.port, picked], [port, expected])
    },
    sends: async (...frames) => {
      for (const expected of frames) {
        let seen = await next(relay.frames, expected)
        const deadline = performance.now() + PATIENCE_MS
        while (seen.routine && !isDeepStrictEqual(seen.frame, expected) && performance.now() < deadline) {
          seen = await next(relay.frames, expected)
        }
        deepStrictEqual(seen.frame, expected)
      }
    },
    abandonsDial: async () => {
      if (!dial.tcp.readableEnded) await once(dial.tcp.resume(), 'end', { signal: AbortSignal.timeout(PATIENCE_MS) })
    },
    fillsUp: async (limit) => {
      relay.link.pause()
      const payload = 'x'.repeat(29_000)
      let taken = 0
      // The sockets' buffers take some megabytes more.
      while (taken < 4 * limit && (await member.call('publish', 't', payload))) {
        taken += payload.length
        relay.link.send('{}')
      }
      ok(taken > 0.99 * limit && taken < 4 * limit, `It took ${taken} bytes`)
    },
    pause: (ms) => sleep(ms),
    mark: () => {
      mark = performance.now()
    },
    notBefore: (ms) => equal(Math.min(performance.now() - mark, ms), ms),
    accept: () => relay.accept(dial),
    refuse: (status, reason) => {
      const header = reason ? `craftbus-reason: ${reason}\r\n` : ''
      dial.tcp.end(`HTTP/1.1 ${status} No\r\n${header}Connection: close\r\nContent-Length: 0\r\n\r\n`)
    },
    tell: (control) => relay.link.send(typeof control === 'string' ? control : JSON.stringify(control)),
    tellInFragments: (control) => inFragments(Buffer.from(JSON.stringify(control)), false),
    deliver: (...messages) => relay.link.send(relay.batch(CHANNEL, messages)),
    deliverOn: (channel, ...messages) => relay.link.send(relay.batch(channel, messages)),
    deliverInFragments: (...messages) => inFragments(relay.batch(CHANNEL, messages), true),
    ping: (data) => relay.link.ping(data),
    holdPongs: () => relay.holdPongs(),
    releasePongs: () => relay.releasePongs(),
    close: (code, reason) => relay.link.close(code, reason),
    cut: () => relay.link.terminate(),
  }
}

const expand = (steps) => steps.flatMap((step) => (typeof step === 'string' ? expand(parts[step]) : [step]))

async function play(open, { id = 'me', track = false, relays = 1, steps }) {
  const relay = new ScriptedRelay()
  while (relay.urls.length < relays) await relay.listen()
  const member = await open({ urls: relay.urls.join(), token: 'secret', id, track })
  const run = verbs(relay, member)
  try {
    for (const [verb, ...args] of expand(steps)) {
      try {
        await run[verb](...args)
      } catch (cause) {
        const unread = inspect({ logs: member.logs, events: member.events })
        throw new Error(`At ${JSON.stringify([verb, ...args])}: ${(cause as Error).message}\n${unread}`)
      }
    }
    const frames = relay.frames.filter(({ routine }) => !routine)
    const dials = relay.dials.length
    await member.call('unregister')
    const { events, logs } = member
    deepStrictEqual({ frames, dials, events, logs }, { frames: [], dials: 0, events: [], logs: [] })
  } finally {
    relay.close()
    await member.call('unregister')
  }
}

export function testConversations(open) {
  for (const scenario of scenarios) test.concurrent(scenario.name, () => play(open, scenario))
}
