import type { Message } from '../message/message.ts'
import { type Addressed, EVERYONE, NO_HANDLER, OUT_OF_REACH, REPLY, REQUEST, workerOf } from '../message/reserved.ts'
import { RESUME_MS } from '../protocol/link/control.ts'
import type { Delivery } from './delivery.ts'
import type { Edge, Reach } from './edge.ts'
import { type Envelope, isFrom, type Source } from './envelope.ts'
import type { Links } from './links.ts'
import { failure, newRequest, type Requests } from './requests.ts'
import { isPresent, SETTLE_MS, type Session } from './session.ts'
import type { Sessions } from './sessions.ts'
import type { Audience, Request } from './stream.ts'
import { chooseWorker } from './workers.ts'

const EVERYWHERE: Reach = { to: 'everyone' }
const FROM_BROKER: Audience = { viaBroker: true }
const FROM_HERE: Audience = {}

/** The parts of a channel that routing uses. */
export interface Routing {
  readonly sessions: Sessions
  readonly links: Links
  readonly edges: ReadonlySet<Edge>
  readonly requests: Requests
  readonly clock: () => number
}

export interface Routed {
  deliveries: readonly Delivery[]
  /** The relay's own replies to a request that cannot be answered. */
  replies?: Message[]
}

/** Puts a message into the stream for the links that are to read it, and hands it to the other edges. */
export function route(channel: Routing, envelope: Envelope): Routed {
  const { label, session, data } = envelope
  if (!label) return { deliveries: carry(channel, envelope, EVERYWHERE) }
  const { message, addressed } = label
  const sender = session?.audience ?? (isFrom(envelope, 'broker') ? FROM_BROKER : FROM_HERE)
  if (!addressed) return { deliveries: carry(channel, envelope, EVERYWHERE, channel.links.append(data, sender)) }
  if (message.type === REQUEST) return routeRequest(channel, envelope, sender, message.origin, addressed)

  const isReply = message.type === REPLY
  if (isReply) channel.requests.answered(message.origin, addressed)
  const toLinks = channel.links.append(data, { ...sender, to: addressed.to, isReply })
  return { deliveries: carry(channel, envelope, reachOf(channel, addressed.to), toLinks) }
}

function carry(
  { edges }: Routing,
  envelope: Envelope,
  reach: Reach,
  soFar: readonly Delivery[] = [],
): readonly Delivery[] {
  let deliveries = soFar
  for (const edge of edges) {
    const more = edge.carry(envelope, reach)
    if (more.length > 0) deliveries = deliveries.concat(more)
  }
  return deliveries
}

/** A name that the relay cannot place may be that of an untracked member anywhere, which has not spoken yet. */
function reachOf({ sessions, edges }: Routing, name: string, hasStopped = false): Reach {
  const isPlaced =
    hasStopped || sessions.named(name).some(isPresent) || [...edges].some((edge) => edge.hasReceiver(name))
  return isPlaced ? { to: 'name', name } : EVERYWHERE
}

/** For each name that needs a choice, the session that is to have the request. None means one at another relay. */
function chooseWorkers(
  { sessions, requests }: Routing,
  { elect }: Envelope,
  asker: string,
  header: Addressed,
): Map<string, Session | undefined> {
  const { to, type } = header
  const chosen = new Map<string, Session | undefined>()
  for (const name of to === EVERYONE ? sessions.names() : [to]) {
    const workers = name === asker ? [] : sessions.named(name).filter(isPresent)
    const isPlain = workers.length === 1 && workers.every(({ traits }) => !traits.shared && !traits.publishOnly)
    if (workers.length === 0 || (to === EVERYONE && isPlain && !workerOf(header, name))) continue
    chosen.set(name, elect ? elect(name, workers) : chooseWorker(workers, type, requests.nextTurn()))
  }
  return chosen
}

function routeRequest(channel: Routing, arrived: Envelope, sender: Audience, asker: string, header: Addressed): Routed {
  const envelope = { ...arrived, ttlMs: Number(header.ttl) >= 0 ? Number(header.ttl) : RESUME_MS }
  const chosen = chooseWorkers(channel, envelope, asker, header)
  const request = newRequest(header, asker, envelope.from as Source, channel.clock() + envelope.ttlMs, chosen)
  const audience = { ...sender, to: header.to || undefined, request }
  const worker = chosen.get(header.to)
  if (header.to !== EVERYONE && !worker)
    return chosen.has(header.to) ? { deliveries: [] } : routeToAbsent(channel, envelope, audience)

  const toLinks = !worker || worker.via === 'link' ? channel.links.append(envelope.data, audience) : []
  const reach: Reach = worker ? { to: 'worker', worker } : { to: 'everyone', workers: chosen }
  const deliveries = carry(channel, envelope, reach, toLinks)
  if (worker && !worker.traits.publishOnly && !deliveries.some(isTaken))
    return unanswerable(request, deliveries, OUT_OF_REACH)
  channel.requests.follow(request, sender.from, channel.clock())
  const unable = [...chosen].filter(([, each]) => each?.traits.publishOnly)
  return { deliveries, replies: unable.flatMap(([name]) => failure(request, name, NO_HANDLER)) }
}

/** For a request to a name that no session has. */
function routeToAbsent(channel: Routing, envelope: Envelope, audience: Audience & { request: Request }): Routed {
  const { sessions, links, edges, requests } = channel
  const { request } = audience
  const now = channel.clock()
  // An untracked member that has left this relay may be back at another, and nothing would say so.
  const departed = sessions.departed(request.to)
  const hasStopped =
    departed === 'tracked' || (departed === 'untracked' && ![...edges].some(({ kind }) => kind === 'broker'))
  const deliveries = carry(channel, envelope, reachOf(channel, request.to, hasStopped))
  // Only the caller's own relay says that nobody has a name.
  if (deliveries.some(isTaken) || isFrom(envelope, 'broker')) return { deliveries }
  // An outage that cut the caller off may have cut the addressee off too.
  const decideAt = envelope.session?.via === 'link' ? envelope.session.place.returnedAt + SETTLE_MS : now
  if (now < decideAt) {
    requests.follow(request, audience.from, now, decideAt)
    return { deliveries: [...links.append(envelope.data, audience), ...deliveries] }
  }
  const isCutOff = deliveries.some(({ outcome }) => outcome === 'broker-down')
  return unanswerable(request, deliveries, isCutOff ? OUT_OF_REACH : requests.absenceOf(request.to, now))
}

function unanswerable(request: Request, deliveries: readonly Delivery[], error: string): Routed {
  const nobody: Delivery = { to: { kind: 'service', name: request.to }, outcome: 'no-member' }
  return { deliveries: [nobody, ...deliveries], replies: failure(request, request.to, error) }
}

const isTaken = ({ outcome }: Delivery): boolean => outcome === 'sent' || outcome === 'queued'
