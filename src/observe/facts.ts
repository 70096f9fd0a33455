import type { Address } from '../base/address.ts'
import type { Finding, OutboxStatus } from './report.ts'

/** All that the doctor goes by. */
export interface Facts {
  channels: string[]
  backends: BackendFacts[]
  /** Velocity's `[servers]`, or why they could not be read. */
  velocity?: Record<string, Address> | string | undefined
  /** Only from a running relay. */
  services: { name: string; linked: boolean; malformed: boolean; fleet?: string | undefined }[]
  /** Names that two live links of a fleet use. */
  duplicateLinks?: string[]
  /** What the config says that is probably not meant. */
  configWarnings?: Finding[]
  broker?: { down: boolean; malformed: boolean; conflicts: string[] } | undefined
  outbox?: OutboxStatus | undefined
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
  onlineMode: boolean
  unknownVersions: number[]
  /** Only from a running relay. */
  live?: {
    players: number
    carriers: number
    listening: string[]
    /** By channel, the server id that it last sent under. */
    origins: [channel: string, id: string][]
    malformed: boolean
    overflow: boolean
  }
}
