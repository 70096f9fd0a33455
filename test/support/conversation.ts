// Plays the relay's side of test/scenarios/link.json against a client. The file's "about" explains its steps.
import { deepStrictEqual, equal, rejects } from 'node:assert/strict'
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { setTimeout as sleep } from 'node:timers/promises'
import { inspect } from 'node:util'
import { test } from 'vitest'
import { WebSocketServer } from 'ws'
import { encodedSize, Message } from '../../src/message/message.ts'
import { BatchReader, encodeBatch, OFFSET_BYTES, writeOffset } from '../../src/protocol/link/frames.ts'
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
  const [type, origin, body] = message
  const pack = ({ payload, id, ...header }) =>
    `${JSON.stringify({ ...header, id: labels.value(id) ?? id })}\n${payload}`
  return new Message(type, origin, typeof body === 'object' ? pack(body) : body).encode()
}

function decode(bytes, labels) {
  const message = Message.decode(bytes)
  if (!message || bytes.length !== encodedSize(message)) return bytes.toString('hex')
  const { type, origin, payload } = message
  if (type === 'craftbus:cancel') return [type, origin, labels.of('id', payload)]
  if (!ADDRESSED.includes(type)) return [type, origin, payload]
  const split = payload.indexOf('\n')
  const body = { ...JSON.parse(payload.slice(0, split)), payload: payload.slice(split + 1) }
  return [type, origin, type === 'craftbus:request' ? { ...body, id: labels.of('id', body.id) } : body]
}

/** What was seen, with each whole number that is in its expected range replaced by that range. */
function fitted(seen, expected) {
  const [, from, to] = (typeof expected === 'string' && /^(\d+)\.\.(\d+)$/.exec(expected)) || []
  if (from) return /^\d+$/.test(seen) && seen >= Number(from) && seen <= Number(to) ? expected : seen
  if (Array.isArray(seen)) return seen.map((item, at) => fitted(item, expected?.[at]))
  if (seen === null || typeof seen !== 'object') return seen
  return Object.fromEntries(Object.entries(seen).map(([name, value]) => [name, fitted(value, expected?.[name])]))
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
  /** Of the latest link, since an earlier one's last frames are a race with its end. */
  frames: unknown[] = []
  link
  offset = 0
  #count = { received: 0, confirmed: 0 }
  #heldPongs: (() => void)[] | undefined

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
    const frames: unknown[] = []
    const count = { received: 0, confirmed: 0 }
    this.frames = frames
    this.#count = count
    this.#heldPongs = undefined
    const server = new WebSocketServer({ noServer: true, autoPong: false, maxPayload: 128 * 1024 })
    server.handleUpgrade(request, tcp, head, (link) => {
      this.link = link
      link.on('error', (error) => frames.push(`error: ${error.message}`))
      link.on('close', () => frames.push('close'))
      link.on('pong', (data) => frames.push(`pong ${data}`))
      link.on('ping', (data) => {
        frames.push('ping')
        const { received: confirmed } = count
        const answer = () => {
          if (link !== this.link) return
          if (confirmed > count.confirmed)
            this.tell({ op: 'confirmed', channel: CHANNEL, confirmed, offset: this.offset })
          link.pong(data)
        }
        if (this.#heldPongs) this.#heldPongs.push(answer)
        else answer()
      })
      link.on('message', (data: Buffer, binary) => {
        if (!binary) return frames.push(JSON.parse(data.toString()))
        const batch = new BatchReader(data)
        while (batch.next()) frames.push(decode(batch.message, this.labels))
        count.received += batch.count
        if (batch.channel !== CHANNEL || !batch.whole) frames.push(`a bad batch on ${batch.channel}`)
      })
    })
  }

  tell(control) {
    if (control.channel === CHANNEL) {
      if (control.op === 'subscribed') this.#count.received = control.confirmed ?? 0
      this.#count.confirmed = control.confirmed ?? this.#count.confirmed
      this.offset = control.offset ?? this.offset
    }
    this.link.send(typeof control === 'string' ? control : JSON.stringify(control))
  }

  batch(channel, messages) {
    const offset = Buffer.alloc(OFFSET_BYTES)
    writeOffset(offset, 0, ++this.offset)
    const encoded = messages.map((message) => encode(message, this.labels))
    return Buffer.concat([offset, encodeBatch(channel, encoded)])
  }

  holdPongs() {
    this.#heldPongs = []
  }

  releasePongs() {
    for (const answer of this.#heldPongs ?? []) answer()
    this.#heldPongs = undefined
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
  const long = (value) => (value.times ? value.text.repeat(value.times) : value)
  const sends = async (...frames) => {
    for (const frame of frames) {
      const expected = Array.isArray(frame) ? frame.map(long) : frame
      const deadline = performance.now() + PATIENCE_MS
      let seen = await next(relay.frames, expected)
      while (seen === 'ping' && expected !== 'ping' && performance.now() < deadline)
        seen = await next(relay.frames, expected)
      if (seen.op === 'subscribe' && !expected.used) delete seen.used
      deepStrictEqual(fitted(seen, expected), expected)
    }
  }
  return {
    call: async (name, ...args) => {
      const result = member.call(name, ...args.map(long))
      results.set(name, result)
      const settled = result.catch(() => {})
      if (!WAITING_CALLS.includes(name)) await settled
    },
    returns: async (name, value) => deepStrictEqual(await results.get(name), value),
    fails: (name, code, message, provisional) =>
      rejects(results.get(name), (error: Record<string, unknown>) => {
        deepStrictEqual([error.code, error.message, error.provisional], [code, message, provisional])
        return true
      }),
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
      while ((await next(relay.frames, 'close')) !== 'close');
    },
    dials: async (port = 1, expected = {}) => {
      dial = await next(relay.dials, 'a dial')
      const { headers } = dial.request
      const client = headers['craftbus-client']
      const seen = { ...headers, 'craftbus-client': client && relay.labels.of('client', client) }
      const picked = Object.fromEntries(Object.keys(expected).map((name) => [name, seen[name] ?? null]))
      deepStrictEqual([dial.port, picked], [port, expected])
    },
    sends,
    sendsNumbers: (first, count, width) =>
      sends(...Array.from({ length: count }, (_, at) => ['t', member.id, String(first + at).padStart(width, '0')])),
    abandonsDial: async () => {
      if (!dial.tcp.readableEnded) await once(dial.tcp.resume(), 'end', { signal: AbortSignal.timeout(PATIENCE_MS) })
    },
    pause: (ms) => sleep(ms),
    mark: () => {
      mark = performance.now()
    },
    notBefore: (ms) => equal(Math.min(performance.now() - mark, ms), ms),
    accept: () => relay.accept(dial),
    refuse: (status, reason, location) => {
      const header = (reason ? `craftbus-reason: ${reason}\r\n` : '') + (location ? `Location: ${location}\r\n` : '')
      dial.tcp.end(`HTTP/1.1 ${status} No\r\n${header}Connection: close\r\nContent-Length: 0\r\n\r\n`)
    },
    tell: (control) => relay.tell(control),
    tellInFragments: (control) => inFragments(Buffer.from(JSON.stringify(control)), false),
    deliver: (...messages) => relay.link.send(relay.batch(CHANNEL, messages)),
    deliverAt: (offset, ...messages) => {
      relay.offset = offset - 1
      relay.link.send(relay.batch(CHANNEL, messages))
    },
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
    const frames = relay.frames.filter((frame) => frame !== 'ping')
    const dials = relay.dials.length
    relay.releasePongs()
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
