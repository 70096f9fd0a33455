// velocity.toml, also as the Velocity-CTD fork has it: an entry may be a table, and some keys are settings.
import { type Address, MINECRAFT_PORT, parseAddress } from '../../base/address.ts'
import { type Place, TomlFile, valueAt } from '../toml-file.ts'
import { quote, tomlKey } from '../toml-text.ts'
import { applyEdits, type Edit, type ProxyFile, portsOf } from './proxy-file.ts'

/** The one setting among the servers that is text, as they are. */
const TEXT_SETTING = 'dynamic-fallbacks-filter'

export function velocityFile(path: string, text: string): ProxyFile {
  const file = new TomlFile(path, text)
  const table = file.data.servers
  if (typeof table !== 'object' || table === null)
    throw file.error(['servers'], "is missing. Is this Velocity's config?")
  const places = new Map<string, Place>()
  const servers = new Map<string, Address>()
  let first: string | undefined
  for (const [name, value] of Object.entries(table)) {
    if (name.toLowerCase() === 'try' && Array.isArray(value)) first = value[0]?.toString()
    if (Array.isArray(value) || typeof value === 'boolean' || name === TEXT_SETTING) continue
    const key = typeof value === 'object' ? ['servers', name, 'address'] : ['servers', name]
    const address = valueAt(file.data, key)
    const place = file.find(key)
    if (!place || typeof address !== 'string')
      throw file.error(
        ['servers', name],
        'must be an address in quotes, or a table with one. A name with a dot needs quotes too',
      )
    places.set(name, place)
    servers.set(
      name,
      file.at(key, () => parseAddress(address, MINECRAFT_PORT)),
    )
  }
  const block = (addresses: ReadonlyMap<string, string>): string => {
    const tables = file.tables.filter(({ key }) => key[0] === 'servers')
    const [top] = tables
    if (!top) throw file.error(['servers'], 'needs a [servers] line above its entries')
    const edits: Edit[] = []
    let added = ''
    for (const [name, address] of addresses) {
      const place = places.get(name)
      if (place) edits.push({ ...place, text: quote(address) })
      else added += `\n${tomlKey(name)} = ${quote(address)}`
    }
    const start = text.lastIndexOf('\n', top.start) + 1
    const own = tables.find(({ key }) => key.length === 1)
    if (added && own) edits.push(insertion(lineEnd(text, own.start), added))
    else if (added) edits.push(insertion(start, `[servers]${added}\n`))
    const next = file.tables[file.tables.findLastIndex((table) => tables.includes(table)) + 1]
    return applyEdits(text.slice(0, next?.start), edits).slice(start).trimEnd()
  }
  return { kind: 'velocity', servers, unixEntries: [], first, ports: portsOf([file.data.bind]), block }
}

const insertion = (at: number, text: string): Edit => ({ start: at, end: at, text })
const lineEnd = (text: string, from: number): number => `${text}\n`.indexOf('\n', from)
