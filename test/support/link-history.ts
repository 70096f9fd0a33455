// One seeded history of linked members, with cuts, restarts, kills and deafness, and the rules that it must keep.
import { Speaker } from '../../src/edges/outbox/speaker.ts'
import { Message, MessageBus, SyncedCache } from '../../src/index.ts'
import { seededRandom } from '../../src/testing/random.ts'
import { SILENT, VirtualBroker, VirtualRelay, VirtualRoute } from './virtual-link.ts'

const CHANNEL = 'sim:sync'
const NAMES = ['hub', 'survival', 'creative', 'store']
const KEYS = Array.from({ length: 20 }, (_, i) => `k${i}`)
/** With only these, nothing may be lost and no gap may fire. */
const HARMLESS = ['blip', 'restart', 'congestion']
/** With two relays, these keep a change from the other's members, who take a while to notice. */
const RELAY_FAULTS = ['restart', 'relay-kill', 'failover']
const HARMFUL = ['outage', 'relay-kill', 'member-kill', 'overflow', 'failover', 'outbox']
/** A deaf cache's five seconds, the two that it may take to notice a stall, and the way there. */
const PROMISED_MS = 7300
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms))
const ignore = () => {}

/** What each member heard of each other, against what was published. */
function judge(runs, faults) {
  const totals = { messages: 0, gaps: 0, needless: [] }
  for (const receiver of runs) {
    const needed = new Set()
    for (const sender of runs) {
      const heard = receiver.heard.get(sender.id) ?? []
      if (heard.some((number, at) => at > 0 && number <= heard[at - 1]))
        faults.push(`${receiver.id} had ${sender.id} twice or out of order`)
      if (receiver.ended || receiver.readyAt === undefined || sender.name === receiver.name) continue
      const had = new Set(heard)
      for (const [number, { at, to }] of sender.sent.entries()) {
        // One that died with its sender was never on the bus.
        const isDue = () => !sender.ended || runs.some((other) => other.heard.get(sender.id)?.includes(number))
        if (had.has(number) || at <= receiver.readyAt || (to && to !== receiver.name)) continue
        const gap = receiver.gaps.find((each) => each.at >= at && (each.type ?? 'chat') === 'chat')
        needed.add(gap)
        if (!gap && isDue()) faults.push(`${receiver.id} missed ${number} of ${sender.id}, sent at ${at}, with no gap`)
      }
    }
    totals.messages += receiver.sent.length
    if (receiver.ended) continue
    totals.gaps += receiver.gaps.length
    for (const gap of receiver.gaps) if (!needed.has(gap)) totals.needless.push(gap.reason)
  }
  return totals
}

export async function runLinkHistory({ seed, writes }, advance) {
  const script = seededRandom(seed)
  const pick = (items) => items[Math.floor(script() * items.length)]
  const kinds = [...HARMLESS, ...(script() < 0.65 ? HARMFUL : [])].filter(() => script() < 0.55)
  const has = (kind) => kinds.includes(kind)
  const broker = has('failover') ? new VirtualBroker() : undefined
  const options = { channel: CHANNEL, broker, maxBytes: has('overflow') ? 30_000 : undefined }
  const relays = Array.from({ length: broker ? 2 : 1 }, () => new VirtualRelay(options))
  const database = new Map(KEYS.map((key) => [key, 0]))
  const slowest = pick([1, 10, 40])
  const faults = []
  const runs = []
  const asked = new Map()
  let [committed, checked] = [0, 0]

  function start(name) {
    const route = new VirtualRoute(...(script() < 0.5 ? relays : relays.toReversed()))
    route.latency = () => 1 + Math.random() * slowest
    const bus = new MessageBus(route, CHANNEL, name, { logger: SILENT })
    const run = { id: `${name}#${runs.length}`, name, route, bus, sent: [], heard: new Map(), gaps: [] }
    bus.once('ready', () => Object.assign(run, { readyAt: performance.now() }))
    bus.on('gap', (gap) => run.gaps.push({ ...gap, at: performance.now() }))
    bus.subscribe('chat', ({ payload }) => {
      const [id, number] = payload.split(' ')
      if (!run.heard.has(id)) run.heard.set(id, [])
      run.heard.get(id).push(Number(number))
    })
    bus.respond('ask', ({ payload }) => {
      const request = asked.get(payload)
      if (++request.ran > 1) faults.push(`The request ${payload} ran twice`)
      // The way from the caller, and on from the relay, cannot be called back.
      if (performance.now() > request.deadline + 3 * (slowest + 2)) faults.push(`The request ${payload} ran late`)
    })
    const load = async (key) => {
      await sleep(Math.random() * 5)
      return database.get(key)
    }
    run.cache = new SyncedCache(bus, { type: 'changed', load, maxAge: 0 })
    for (const key of KEYS.slice(0, 8)) run.cache.pin(key)
    bus.register().catch(ignore)
    runs.push(run)
    return run
  }

  /** The changes that are not yet overdue, and by key, the last that is. */
  const recent = new Set()
  const overdue = new Map()
  function commit(key, writer) {
    database.set(key, ++committed)
    recent.add({ key, value: committed, writer })
  }

  /** A change's time starts once its writer could tell the others, or has died. Nobody can know of it before. */
  function checkFreshness() {
    const now = performance.now()
    for (const change of recent) {
      const { writer, key, value } = change
      const canTell = !writer || writer.ended || (writer.bus.connected && writer.route.state === 'open')
      if (now - change.since > PROMISED_MS) {
        overdue.set(key, Math.max(value, overdue.get(key) ?? 0))
        recent.delete(change)
      } else if (canTell && !(broker && RELAY_FAULTS.includes(troubled))) change.since ??= now
      else if (broker || now - change.since < 500) change.since = undefined
    }
    for (const { cache, id } of live) {
      for (const [key, value] of overdue) {
        const entry = cache.peek(key)
        checked++
        if (entry?.stale === false && entry.value < value) faults.push(`${id} calls ${key} fresh at ${now}`)
      }
    }
  }

  async function step(ms) {
    for (let left = ms; left > 0; left -= 250) {
      await advance(Math.min(left, 250))
      checkFreshness()
    }
  }

  /** Rows are written, and the relay says that it is behind with them until it announces them. */
  async function outboxLags(relay, ms) {
    const keys = [pick(KEYS), pick(KEYS)]
    const channel = relay.core.channels.get(CHANNEL)
    channel.setDeaf('outbox', [{ cause: 'outbox', ms: 0 }])
    for (const key of keys) commit(key)
    await sleep(ms)
    const speaker = new Speaker(relay.core)
    for (const key of keys) speaker.publish(CHANNEL, new Message('changed', 'database', key))
    speaker.close()
    channel.setDeaf('outbox', [])
  }

  function write(run, key) {
    const save = async () => {
      await sleep(Math.random() * 30)
      if (!run.ended) commit(key, run)
      await sleep(Math.random() * 30)
    }
    // An announcement has no number, so a message that has one goes with it.
    run.cache.update(key, () => save().then(() => run.ended || say(run))).catch(ignore)
  }

  /** A message that the bus did not take is owed a gap, like any other that does not arrive. */
  function say(run, to) {
    const payload = `${run.id} ${run.sent.length}`
    run.sent.push({ at: performance.now(), to })
    if (to) run.bus.send(to, 'chat', payload)
    else run.bus.publish('chat', payload)
  }

  function ask(run, to) {
    const timeout = pick([300, 5000])
    asked.set(String(asked.size), { ran: 0, deadline: performance.now() + timeout })
    run.bus.request(to, 'ask', String(asked.size - 1), { timeout }).catch(ignore)
  }

  /** One at a time, so that each has the length that it was drawn with. */
  let troubled
  async function trouble(kind) {
    const at = Math.floor(script() * live.length)
    const { route } = live[at]
    const relay = pick(relays)
    const [short, long] = [pick([0, 700, 3000, 20_000]), pick([12_000, 70_000])]
    troubled = kind
    if (kind === 'blip' || kind === 'outage') {
      route.state = pick(['swallows', 'refuses'])
      if (route.state === 'refuses') route.cut()
      // Then nothing that the member holds expires, and only what it refuses is lost.
      if (kind === 'outage' && script() < 0.5) live[at].idleUntil = performance.now() + 20_000
      await sleep(kind === 'blip' ? short : long)
      route.state = 'open'
      route.cut()
    } else if (kind === 'restart' || kind === 'relay-kill') {
      relay[kind === 'restart' ? 'stop' : 'kill']()
      await sleep(has('outage') ? pick([short, long]) : short)
      relay.start()
    } else if (kind === 'congestion' || kind === 'overflow') {
      route.congested = true
      await sleep(pick([500, 6000]))
      route.decongest()
    } else if (kind === 'failover') {
      broker.down(pick([undefined, relay]))
      await sleep(short)
      broker.heal()
    } else if (kind === 'outbox') await outboxLags(relay, pick([short, long]))
    else if (live[at].bus.connected) {
      live[at].ended = true
      route.kill()
      live[at].cache.close()
      live[at] = start(live[at].name)
    }
    await sleep(kind === 'blip' ? 0 : 4000)
    // Outages that follow each other closely add up.
    while (kind === 'blip' && short > 3000 && !live[at].bus.connected) await sleep(500)
    troubled = undefined
  }

  await advance(600)
  const live = NAMES.map(start)
  await advance(200)
  for (let issued = 0; issued < writes; await step(Math.floor(script() * 120))) {
    const dice = script()
    const run = pick(live)
    const other = pick(NAMES.filter((name) => name !== run.name))
    if (performance.now() < run.idleUntil) continue
    if (dice < 0.6) {
      write(run, pick(KEYS))
      issued++
    } else if (dice < 0.8) say(run)
    else if (dice < 0.86) say(run, other)
    else if (dice < 0.9) ask(run, other)
    else if (dice < 0.96) run.cache.get(pick(KEYS)).catch(ignore)
    else if (!troubled && kinds.length > 0) void trouble(pick(kinds))
  }
  while (troubled) await step(1000)
  // A relay gives up on a member that has died or moved only after a minute, and that can be a gap.
  await step(has('member-kill') || broker ? 70_000 : 20_000)

  const totals = judge(runs, faults)
  const isHarmless = kinds.every((kind) => HARMLESS.includes(kind))
  if (isHarmless && totals.gaps > 0) faults.push(`${totals.gaps} gaps, with only ${kinds}`)
  let [held, stale] = [0, 0]
  for (const { cache, bus, id } of live) {
    if (bus.members().length !== NAMES.length - 1) faults.push(`${id} ends with the members ${bus.members()}`)
    for (const key of KEYS) {
      const entry = cache.peek(key)
      if (entry) held++
      if (entry && (entry.stale || entry.value !== database.get(key))) stale++
    }
  }
  return {
    ...totals,
    committed,
    checked,
    held,
    stale,
    isHarmless,
    faults: faults.map((fault) => `${fault} (${kinds})`),
  }
}
