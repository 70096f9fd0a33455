import { ID_NAMES, ID_ROWS } from './packet-ids.ts'

/** The packets that the relay acts on after login. -1 where a release has none. */
export type PacketIds = Record<(typeof ID_NAMES)[number], number>

export const BUILT_IN_IDS: ReadonlyMap<number, PacketIds> = new Map(
  Object.entries(ID_ROWS).map(([protocol, row]) => [
    Number(protocol),
    Object.fromEntries(ID_NAMES.map((name, column) => [name, row[column]])) as PacketIds,
  ]),
)

/** Login packets have kept these ids in every release. */
export const LOGIN = {
  toClient: { disconnect: 0, encryption: 1, success: 2, setCompression: 3, pluginRequest: 4, cookieRequest: 5 },
  toServer: { start: 0, pluginResponse: 2, acknowledged: 3, cookieResponse: 4 },
} as const

export const INTENT = { status: 1, login: 2, transfer: 3 } as const

/** 1.8. */
export const OLDEST_PROTOCOL = 47
/** 1.13, which gave channels their namespaces. */
export const NAMESPACED_PROTOCOL = 393
