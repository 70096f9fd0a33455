import { CraftbusError, reasonOf } from '../../base/errors.ts'
import { log, QuietLog } from '../../base/logger.ts'
import { count } from '../../base/text.ts'
import { type Deferred, deferred, within } from '../../base/timing.ts'
import type { Attempt, IfUnsent, Member, Subscription, Write } from '../../bus/transport.ts'
import { encodedSize, MAX_MESSAGE_BYTES, Message, tooLarge } from '../../message/message.ts'
import { type Addressed, CANCEL, requestOf } from '../../message/reserved.ts'
import {
  MAX_RESPONDS_LENGTH,
  RESUME_MS,
  type Subscribed,
  type ToMember,
  type ToRelay,
} from '../../protocol/link/control.ts'
import { BatchReader } from '../../protocol/link/frames.ts'
import { channelRefusal, type Grant, messageRefusal } from '../../protocol/link/grant.ts'
import { entryFor, publishedType } from '../../protocol/link/used-types.ts'
import { PING_MS, Redialler } from '../redialler.ts'
import { refuse } from '../refusal.ts'
import { Hold, MAX_HELD_BYTES } from './hold.ts'
import type { LinkSocket, RelayDialler, SocketEvents } from './link-socket.ts'
import { Reception } from './reception.ts'
import { Saves } from './saves.ts'

interface Link {
  readonly socket: LinkSocket
  state: 'dialled' | 'subscribing' | 'subscribed'
}

/** A bus's time on the link, over as many connections as that takes. */
export class LinkSubscription implements Subscription {
  readonly #member: Member
  readonly #hold: Hold
  readonly #reception: Reception
  readonly #redialler: Redialler<LinkSocket>
  readonly #log: QuietLog
  readonly #confirmed = deferred()
  #onRefusal: 'reject' | 'retry' = 'reject'
  #link: Link | undefined
  #downSince: number | undefined = performance.now()
  #heardUntil = -Infinity
  #grant: Grant | undefined
  #responds = ''
  #flushing: 'idle' | 'due' = 'idle'
  #progress: Deferred<void> | undefined
  /** The ids of the requests whose callers still wait. */
  readonly #requests = new Set<string>()
  /** The types that caches re-read if this member dies. A relay that does not know the member has to be told them. */
  readonly #used = { published: new Set<string>(), updated: new Set<string>() }
  readonly #closed: (() => void) | undefined
  readonly #saves = new Saves(this, () => this.#ping())

  constructor(relays: readonly RelayDialler[], member: Member, closed?: () => void) {
    this.#member = member
    this.#closed = closed
    this.#hold = new Hold(member.channel, member.serverId)
    this.#reception = new Reception(member)
    this.#log = new QuietLog(member.logger)
    const peers = relays.map((relay) => ({
      name: relay.name,
      dial: (lost: SocketEvents['lost']) => {
        const socket = relay.dial({ lost, frame: (frame, binary) => this.#onFrame(link, frame, binary) })
        const link: Link = { socket, state: 'dialled' }
        this.#link = link
        return socket
      },
    }))
    this.#redialler = new Redialler(peers, {
      logger: member.logger,
      ping: () => this.#ping(),
      refused: (error) => this.#refused(error),
      lost: () => this.#onLost(performance.now()),
    })
  }

  get confirmed(): Promise<void> {
    return this.#confirmed.promise
  }

  get connected(): boolean {
    return this.#link?.state === 'subscribed'
  }

  members(): string[] {
    return this.#reception.members()
  }

  heardUntil(type: string): number {
    return this.#grant?.publishOnly ? -Infinity : Math.min(this.#heardUntil, this.#reception.deaf.since(type))
  }

  send(message: Message, ifUnsent: IfUnsent): Attempt {
    const size = encodedSize(message)
    const attempt = this.#admit(message, size)
    if (attempt === 'refused') return attempt
    const { published } = this.#used
    const type = !published.has(message.type) && publishedType(message)
    if (type) published.add(entryFor(published, type))
    if (attempt === 'sent') this.#add(message, size)
    else if (ifUnsent === 'lost') this.#hold.lose(performance.now())
    return attempt
  }

  request(request: Addressed & { id: string }, deadline: number): Attempt {
    const now = performance.now()
    const at = (time: number): Message => requestOf(this.#member.serverId, request, deadline - time)
    const message = at(now)
    const size = encodedSize(message)
    const attempt = this.#admit(message, size)
    if (attempt !== 'sent') return attempt
    this.#requests.add(request.id)
    this.#hold.addTimed((time) => (this.#requests.has(request.id) ? at(time) : undefined), size, now)
    this.#flushSoon()
    return attempt
  }

  withdraw(id: string, pending: boolean): void {
    if (!this.#requests.delete(id) || !pending) return
    const cancel = new Message(CANCEL, this.#member.serverId, id)
    this.#add(cancel, encodedSize(cancel))
  }

  beginWrite(announcement: Message): Write {
    const allowed = !this.#grant || !messageRefusal(this.#grant, announcement)
    if (allowed) this.#used.updated.add(entryFor(this.#used.updated, announcement.type))
    const write = allowed && this.#saves.begin(announcement)
    return write || { told: undefined, announce: () => this.send(announcement, 'handled') }
  }

  requestTypesChanged(): void {
    const before = this.#responds
    const responds = this.#listResponds()
    if (this.#link?.state === 'dialled' || before === this.#responds) return
    this.#tell({ op: 'responds', channel: this.#member.channel, responds })
  }

  stopRequests(): Promise<void> | undefined {
    if (!this.connected) return undefined
    this.#tell({ op: 'leaving', channel: this.#member.channel })
    return this.#ping()
  }

  async close(flushMs: number): Promise<void> {
    const { channel, logger } = this.#member
    try {
      this.flush()
      while (this.connected ? !this.#hold.isEmpty : this.#hold.owed > 0) {
        this.#progress = deferred()
        if (this.connected) this.#ping().catch(() => {})
        await within(flushMs, 'Sending them', this.#progress.promise)
      }
      if (this.#link && this.#link.state !== 'dialled') {
        this.#tell({ op: 'unsubscribe', channel })
        await within(flushMs, 'Saying goodbye', this.#ping())
      }
    } catch (error) {
      const { owed } = this.#hold
      if (owed > 0)
        log(logger, 'warn', `The last ${count(owed, 'message')} on ${channel} may be lost: ${reasonOf(error)}`)
    }
    this.#link = undefined
    this.#redialler.stop()?.destroy()
    this.#log.close()
    this.#closed?.()
  }

  dialNow(): void {
    this.#redialler.dialNow()
  }

  /** Writes the held messages that the link can take now. */
  flush(): void {
    const now = performance.now()
    this.#hold.seal(now)
    const link = this.#link
    if (link?.state !== 'subscribed' || !link.socket.writable) return
    for (let frame = this.#hold.next(now); frame; frame = this.#hold.next(now)) link.socket.send(frame)
  }

  #admit(message: Message, size: number): Attempt {
    const refusal = size > MAX_MESSAGE_BYTES ? tooLarge(size) : this.#grant && messageRefusal(this.#grant, message)
    if (refusal) return refuse(this.#member, message, refusal)
    const late = this.#downSince !== undefined && performance.now() - this.#downSince > RESUME_MS
    if (!late && this.#hold.hasRoom(size)) return 'sent'
    const why = late
      ? `there has been no link for over ${RESUME_MS / 1000} s`
      : `${MAX_HELD_BYTES / 2 ** 20} MiB are already waiting for the relay`
    this.#log.warn('unsent', `Dropped a message on ${this.#member.channel}: ${why}`)
    return 'unsent'
  }

  /** One tick's messages leave as one frame. */
  #add(message: Message, size: number): void {
    if (this.#hold.add(message, size)) this.flush()
    else this.#flushSoon()
  }

  #flushSoon(): void {
    if (this.#flushing === 'due') return
    this.#flushing = 'due'
    process.nextTick(() => {
      this.#flushing = 'idle'
      this.flush()
    })
  }

  /** Sends a control frame, behind the messages that can be written now. */
  #tell(control: ToRelay): void {
    this.flush()
    this.#link?.socket.send(JSON.stringify(control))
  }

  async #ping(): Promise<void> {
    this.flush()
    const [link, sentAt, subscribed] = [this.#link, performance.now(), this.connected]
    await link?.socket.ping()
    if (!subscribed || link !== this.#link) return
    this.#reception.heard(performance.now())
    // Until the next ping's pong is due, nothing says that the link has stalled.
    this.#heardUntil = sentAt + PING_MS
  }

  /** A list that is too long is not sent, and the relay then takes the member for one that may handle any type. */
  #listResponds(): string[] | undefined {
    const types = this.#member.requestTypes()
    this.#responds = JSON.stringify(types)
    return this.#responds.length <= MAX_RESPONDS_LENGTH ? types : undefined
  }

  #onFrame(link: Link, frame: Buffer, binary: boolean): void {
    if (link !== this.#link) return
    try {
      const batch = binary && new BatchReader(frame)
      if (!batch) this.#onControl(link, JSON.parse(frame.toString()))
      else if (batch.channel === this.#member.channel) this.#reception.messages(batch, performance.now())
    } catch (cause) {
      const error = cause instanceof CraftbusError ? cause : new Error('it does not speak the link protocol', { cause })
      this.#redialler.lose(link.socket, error)
    }
  }

  #onControl(link: Link, control: ToMember): void {
    if (control.op === 'grant') this.#onGrant(link, control)
    if (control.op === 'grant' || control.channel !== this.#member.channel) return
    const now = performance.now()
    if (control.op === 'subscribed') this.#onSubscribed(link, control, now)
    else if (control.op === 'present') this.#reception.present(control.names)
    else if (control.op === 'gap' || control.op === 'members' || control.op === 'deaf')
      this.#reception.news(control, now)
    else if (control.op === 'warning') this.#log.warn('warning', control.message)
    else if (control.op === 'refused') {
      const what = `${control.type ?? 'a message'} on ${control.channel}`
      this.#log.warn('refused', `The relay refused ${what}. ${control.message}`)
    } else if (control.op === 'confirmed') {
      this.#reception.heard(now, control.offset)
      if (this.#hold.confirm(control.confirmed)) this.#progress?.resolve()
      this.flush()
    }
  }

  #onGrant(link: Link, grant: Grant & { resumes?: true }): void {
    const { channel, track } = this.#member
    const refusal = grant.resumes ? channelRefusal(grant, channel) : 'The relay is older than craftbus 0.3. Upgrade it'
    if (refusal) throw new CraftbusError('REFUSED', refusal)
    this.#grant = grant
    if (link.state !== 'dialled') return
    link.state = 'subscribing'
    const resume = this.#reception.resume(performance.now())
    const used =
      resume.epoch === undefined
        ? undefined
        : { published: [...this.#used.published], updated: [...this.#used.updated] }
    this.#tell({ op: 'subscribe', channel, resume, track, responds: this.#listResponds(), used })
  }

  #onSubscribed(link: Link, subscribed: Subscribed, now: number): void {
    const { channel, logger } = this.#member
    if (subscribed.confirmed !== undefined) this.#hold.resume(subscribed.confirmed)
    else {
      const lost = this.#hold.restart()
      if (lost > 0) log(logger, 'warn', `${count(lost, 'message')} on ${channel} may not have reached the last relay`)
      for (const writing of this.#saves.running) this.#hold.add(writing, encodedSize(writing))
    }
    this.#expire(now)
    link.state = 'subscribed'
    this.#downSince = undefined
    this.#onRefusal = 'retry'
    this.#redialler.works()
    const missed = this.#reception.subscribed(subscribed, now)
    if (!subscribed.resumed) this.#heardUntil = now + PING_MS
    this.#ping().catch(() => {})
    this.#progress?.resolve()
    this.#confirmed.resolve()
    this.#member.ready()
    if (missed) this.#member.gap({ reason: 'reconnected' })
  }

  #refused(error: unknown): boolean {
    if (this.#onRefusal === 'retry') return false
    this.#confirmed.reject(error)
    this.#progress?.reject(error)
    return true
  }

  #onLost(now: number): void {
    this.#link = undefined
    this.#downSince ??= now
    this.#heardUntil = Math.min(this.#heardUntil, now)
    this.#expire(now)
    this.#reception.down(now)
  }

  #expire(now: number): void {
    const lost = this.#downSince === undefined ? 0 : this.#hold.expire(now)
    if (lost === 0) return
    const what = `${count(lost, 'message')} on ${this.#member.channel}`
    log(this.#member.logger, 'warn', `Dropped ${what} after ${RESUME_MS / 1000} s without a link. Receivers get a gap`)
  }
}
