import type { Address } from '../../base/address.ts'
import type { ProxyKind } from '../../edges/proxy/context.ts'

/** What a proxy's own config says of its backends. */
export interface ProxyFile {
  kind: ProxyKind
  servers: Map<string, Address>
  /** Entries that no TCP port can stand in for: BungeeCord's Unix sockets. */
  unixEntries: string[]
  /** The server that players are sent to first, if the file names one. */
  first: string | undefined
  /** The proxy's own. */
  ports: number[]
  /** The file's lines about servers, as they stand but for these addresses. A name that it lacks is added. */
  block(addresses: ReadonlyMap<string, string>): string
}

/** Text to put in place of a file's `start` to `end`. */
export interface Edit {
  start: number
  end: number
  text: string
}

export function applyEdits(text: string, edits: Edit[]): string {
  return edits
    .toSorted((a, b) => b.start - a.start || b.end - a.end)
    .reduce((edited, edit) => edited.slice(0, edit.start) + edit.text + edited.slice(edit.end), text)
}

export function portsOf(binds: unknown[]): number[] {
  return binds.map((bind) => Number(/:(\d+)$/.exec(String(bind))?.[1])).filter(Boolean)
}
