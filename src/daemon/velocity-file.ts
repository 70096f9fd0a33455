import { type Address, MINECRAFT_PORT, parseAddress } from '../base/address.ts'
import { TomlFile } from './toml-file.ts'

export interface VelocityFile {
  servers: Record<string, Address>
  /** The servers that players are sent to first. */
  tryOrder: string[]
  /** Velocity's own port. */
  port: number | undefined
}

export function readVelocityFile(path: string): VelocityFile {
  const file = new TomlFile(path)
  const { servers: table, bind } = file.data
  if (typeof table !== 'object' || table === null)
    throw file.error(['servers'], "is missing. Is this Velocity's config?")
  const entries = Object.entries(table)
  const isTry = ([name, value]: [string, unknown]): boolean => name.toLowerCase() === 'try' && Array.isArray(value)
  const servers = entries
    .filter((entry) => !isTry(entry))
    .map(([name, value]) => {
      if (typeof value !== 'string') {
        throw file.error(['servers', name], 'must be an address in quotes. A name with a dot needs quotes too')
      }
      return [name, file.at(['servers', name], () => parseAddress(value, MINECRAFT_PORT))] as const
    })
  return {
    servers: Object.fromEntries(servers),
    tryOrder: (entries.find(isTry)?.[1] ?? []).map(String),
    port: Number(/:(\d+)$/.exec(String(bind))?.[1]) || undefined,
  }
}
