// What the relay tells the command line and the status page. Types only: the page's build reads this file too.

import type { Finding } from '../base/finding.ts'

export interface BackendStatus {
  name: string
  listen: string
  backend: string
  gateway: boolean
  /** `unchecked` until its first ping is answered or given up on. */
  condition: 'up' | 'unchecked' | 'down' | 'frozen' | 'no-status' | 'online-mode'
  players: number
  /** Players who could carry a message now. */
  carriers: number
  queued: number
  /** Of the linked member with its name, which is the same server. */
  links: number
  channels: string[]
}

export interface OutboxStatus {
  role: 'connecting' | 'reader' | 'standby' | 'down'
  /** For how long the database has not answered, if that is too long and it is still connected. */
  stalledMs?: number | undefined
  /** Rows that wait, as last counted. Null while the table cannot be read. */
  backlog: number | null
  /** The types whose triggers are missing or broken, as a running relay last found. */
  unannounced?: string[]
  /** Rows that could not be published, since the relay started. */
  rejected: number
  /** What was last logged of those, within ten minutes. */
  lastRejection?: string | undefined
  /** It stays after the outbox has recovered. */
  lastError?: { cause: string; fix: string; time: string } | undefined
}

export interface ServiceStatus {
  name: string
  links: number
  /** Those that it is subscribed to. */
  channels: string[]
  fleet?: string | undefined
  /** Its last accepted post, or the end of its last link, since the relay started. */
  lastUse?: { by: 'http' | 'link'; msAgo: number } | undefined
}

/** The messages lost or turned away at one place for one reason, since the relay started. */
export interface DropCount {
  name: string
  reason: string
  count: number
  msAgo: number
  /** For forgeries, the last few players who sent one. */
  players?: string[] | undefined
}

/** The last time that a linked member left. */
export interface Departure {
  name: string
  section: string
  /** `closed` is a link that ended with no goodbye, as when its process dies. */
  how: 'goodbye' | 'closed' | 'silent' | 'cut-off'
  msAgo: number
  /** The config gives its name without a pattern, so it is expected to be there. */
  named: boolean
  /** Its name is on the bus now. */
  back: boolean
  /** The same process linked again, so it had not died. */
  resumed: boolean
  /** How often in ten minutes it has died soon after linking. */
  crashes: number
  /** Its departures with no goodbye in the last day, and the latest of them. */
  deaths?: { count: number; how: 'closed' | 'silent'; msAgo: number } | undefined
}

/** What `server` has said of one lease. */
export interface LeaseReport {
  what: 'taken' | 'failing' | 'saved' | 'lost' | 'unknown'
  lease: string
  key: string
  server: string
  /** The server that it was taken from. */
  from?: string | undefined
  time: string
  msAgo: number
}

/** How often something has happened since the relay started, and whom the last few were about. */
export interface Occurrences {
  count: number
  msAgo: number
  latest: string[]
}

export interface GapCount extends Occurrences {
  cause:
    | 'unknown-session'
    | 'fell-behind'
    | 'broker'
    | 'outbox'
    | 'outbox-row'
    | 'triggers'
    | 'requested'
    | 'state-file'
    | 'reconnected'
    | 'announced'
    | 'missed'
    | 'mid-sequence'
    | 'silent'
    | 'restarted'
}

/** The linked members of a channel, while there is something that the relay cannot hear for them. */
export interface DeafMembers {
  channel: string
  cause: 'outbox' | 'triggers' | 'standby' | 'broker' | 'stopping' | 'other'
  /** Empty: any. */
  types: string[]
  ms: number
  members: number
}

export interface Status {
  started: { time: string; msAgo: number }
  stopping: boolean
  channels: string[]
  backends: BackendStatus[]
  /** Each section that is no fleet or has no link, and each linked name of a fleet. Not those among `backends`. */
  services: ServiceStatus[]
  broker?: { connected: boolean } | undefined
  outbox?: OutboxStatus | undefined
  /** Newest first. */
  departures: Departure[]
  leaseReports: LeaseReport[]
  resumes: (Occurrences & { section: string })[]
  gaps: GapCount[]
  deaf: DeafMembers[]
  /** One sample a second, oldest first. */
  rates: { messages: number; drops: number }[]
  drops: DropCount[]
  findings: Finding[]
}

export interface TapEvent {
  /** Counts the messages of one tap. */
  id: number
  /** The message was routed earlier, in an event with this id or unseen, and `outcomes` are the ends of its waits. */
  update?: 'of-shown' | 'of-unseen' | undefined
  /** Why it was turned away at its sender, which is then the one name in `outcomes`. */
  refused?: string | undefined
  time: string
  channel: string
  /** A backend or service, `broker`, `relay` or `client`. */
  from: string
  /** Who forged it, if it is from a `client`. */
  player?: string | undefined
  /** Null if the bytes do not decode, or were never read. */
  message: { type: string; origin: string; payload: string } | null
  /** The start of bytes that do not decode. */
  hex?: string | undefined
  outcomes: { name: string; outcome: string; kind: 'delivered' | 'queued' | 'skipped' | 'dropped' }[]
}

/** A watcher that reads too slowly is told how many events it missed. */
export type TapLine = TapEvent | { missed: number }

/** What the page's feed is given at each poll. */
export interface FeedPage {
  /** To give as `after` next time. */
  next: string
  /** The relay has restarted, or stopped watching for want of readers, since that earlier page. */
  interrupted: boolean
  /** More lines wait than fit one answer. */
  more: boolean
  lines: TapLine[]
}
