// What the relay tells the command line and the status page. Types only: the page's build reads this file too.

export interface Finding {
  /** `<check>/<subject>`, as `doctor.ignore` takes it. */
  id: string
  cause: string
  fix: string
}

export interface BackendStatus {
  name: string
  listen: string
  backend: string
  gateway: boolean
  up: boolean
  players: number
  /** Players who could carry a message now. */
  carriers: number
  queued: number
  /** Of the linked member with its name, which is the same server. */
  links: number
}

export interface OutboxStatus {
  role: 'connecting' | 'reader' | 'standby' | 'down'
  /** Rows that wait, as last counted. */
  backlog: number
  /** Rows that could not be published, since the relay started. */
  rejected: number
  /** What was last logged of those, within ten minutes. */
  lastRejection?: string | undefined
  /** It stays after the outbox has recovered. */
  lastError?: { cause: string; fix: string; time: string } | undefined
}

export interface Status {
  channels: string[]
  backends: BackendStatus[]
  /** Each section that is no fleet or has no link, and each linked name of a fleet. Not those among `backends`. */
  services: { name: string; links: number; fleet?: string | undefined }[]
  broker?: { connected: boolean } | undefined
  outbox?: OutboxStatus | undefined
  /** One sample a second, oldest first. */
  rates: { messages: number; drops: number }[]
  findings: Finding[]
}

export interface TapEvent {
  time: string
  channel: string
  /** A backend or service, `broker`, `relay` or `client`. */
  from: string
  /** Null if the bytes do not decode, or were never read. */
  message: { type: string; origin: string; payload: string } | null
  /** The start of bytes that do not decode. */
  hex?: string | undefined
  outcomes: { name: string; outcome: string; kind: 'delivered' | 'queued' | 'skipped' | 'dropped' }[]
}

/** A watcher that reads too slowly is told how many events it missed. */
export type TapLine = TapEvent | { missed: number }
