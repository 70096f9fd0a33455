import type { Address } from '../base/address.ts'
import type { Finding } from '../base/finding.ts'
import type { Departure, LeaseReport, OutboxStatus } from './report.ts'

export const PROXY_NAMES = { velocity: 'Velocity', bungeecord: 'BungeeCord', gate: 'Gate' } as const

/** `resolved` says that the same caller has got in since. */
interface Refused {
  kind: string
  times: number
  msAgo: number
  resolved: boolean
}

/** All that the doctor goes by. */
export interface Facts {
  /** Those that the config names. */
  channels: string[]
  /** Those that members have opened, each with the servers that use it. */
  unlistedChannels?: { channel: string; servers: string[] }[]
  backends: BackendFacts[]
  /** The servers in the proxy's own file, whichever proxy it is, or why they could not be read. */
  proxyEntries?: Record<string, Address> | string | undefined
  /** That file's entries for Unix sockets. */
  unixEntries?: string[] | undefined
  proxy?: { configured: string; ofFile?: keyof typeof PROXY_NAMES | undefined }
  /** Only from a running relay. */
  services: { name: string; linked: boolean }[]
  /** The names and patterns under which `[services]` lets members link. */
  linkNames?: string[]
  /** Names that two live links of a fleet use. */
  duplicateLinks?: string[]
  /** The names in the config that have neither linked nor posted since the relay started. */
  missing?: { name: string; isExpected: boolean }[]
  refusedLinks?: (Refused & { name: string | undefined; address: string; reason: string; isHere: boolean })[]
  unsteadyLinks?: { name: string; times: number; kind: string; lastFault: string | undefined }[]
  refusedPosts?: (Refused & { name: string; status: number; error: string; recurs: boolean })[]
  /** The members of each section that have had a message refused within ten minutes. */
  refusedMessages?: { section: string; reason: 'malformed' | 'not-allowed' | 'over-quota'; members: string[] }[]
  departures?: Departure[]
  leaseReports?: LeaseReport[]
  /** What the config says that is probably not meant. */
  configWarnings?: Finding[]
  /** The keys of the config whose files have changed. */
  changedFiles?: string[]
  outOfFiles?: boolean
  broker?: { down: boolean; malformed: boolean; conflicts: string[] } | undefined
  outbox?: OutboxStatus | undefined
  /** From comparing the config with the outbox's database. */
  outboxFindings?: Finding[] | undefined
  /** What is wrong with the relay itself. */
  relay?: 'down' | 'config-changed' | undefined
  ignore: string[]
}

export interface BackendFacts {
  name: string
  listen: Address
  backend: Address
  gateway: boolean
  hasAllowList: boolean
  /** Why it could not be reached. */
  down?: string | undefined
  frozen?: boolean | undefined
  noStatus?: boolean | undefined
  /** The IP address and port that `backend` led to. */
  reached?: string | undefined
  onlineMode: boolean
  unknownVersions: number[]
  /** Only from a running relay. */
  live?: {
    players: number
    carriers: number
    listening: string[]
    /** Whether it lists its channels at all. */
    announces: boolean
    /** By channel, the server id that it last sent under. */
    origins: [channel: string, id: string][]
    malformed: boolean
    overflow: boolean
    forged: number
    /** The last few players who did that. */
    forgers: string[]
    abandonedLogins: number
    refusals?: { count: number; reason: string; aboutForwarding: boolean } | undefined
  }
}

export function isLinked({ services }: Facts, name: string): boolean {
  return services.some((service) => service.name === name && service.linked)
}
