// velocity.toml, also as the Velocity-CTD fork has it: an entry may be a table, and some keys are settings.
import { parse } from 'smol-toml'
import { type Address, MINECRAFT_PORT, parseAddress } from '../../base/address.ts'
import { type KeyPath, TomlFile, valueAt } from '../toml-file.ts'
import { quote, tomlKey } from '../toml-text.ts'
import { applyEdits, type Edit, type ProxyFile, portsOf } from './proxy-file.ts'

/** The one setting among the servers that is text, as they are. */
const TEXT_SETTING = 'dynamic-fallbacks-filter'
/** Comments are matched only so that a quote in one starts no string. */
const COMMENT_OR_STRING = /#.*|"""[\s\S]*?"""|'''[\s\S]*?'''|"(?:[^"\\\n]|\\.)*"|'[^'\n]*'/g
const HEADER = /^[ \t]*\[.*\][ \t]*(#.*)?$/
const SERVERS_HEADER = /^[ \t]*\[\s*["']?servers["']?\s*[.\]]/

export function velocityFile(path: string, text: string): ProxyFile {
  const file = new TomlFile(path, text)
  const table = file.data.servers
  if (typeof table !== 'object' || table === null)
    throw file.error(['servers'], "is missing. Is this Velocity's config?")
  const keys = new Map<string, KeyPath>()
  const servers = new Map<string, Address>()
  let first: string | undefined
  for (const [name, value] of Object.entries(table)) {
    if (name.toLowerCase() === 'try' && Array.isArray(value)) first = value[0]?.toString()
    if (Array.isArray(value) || typeof value === 'boolean' || name === TEXT_SETTING) continue
    const key = typeof value === 'object' ? ['servers', name, 'address'] : ['servers', name]
    const address = valueAt(file.data, key)
    if (typeof address !== 'string')
      throw file.error(
        ['servers', name],
        'must be an address in quotes, or a table with one. A name with a dot needs quotes too',
      )
    keys.set(name, key)
    servers.set(
      name,
      file.at(key, () => parseAddress(address, MINECRAFT_PORT)),
    )
  }
  const block = (addresses: ReadonlyMap<string, string>): string => {
    const find = stringFinder(text)
    const edits: Edit[] = []
    const added: string[] = []
    for (const [name, address] of addresses) {
      const key = keys.get(name)
      if (key) edits.push({ ...find(key), text: quote(address) })
      else added.push(`${tomlKey(name)} = ${quote(address)}`)
    }
    const lines = serversLines(applyEdits(text, edits).split('\n'))
    if (!SERVERS_HEADER.test(lines[0] ?? '')) throw file.error(['servers'], 'needs a [servers] line above its entries')
    const hasOwnTable = !/servers["']?\s*\./.test(lines[0] as string)
    if (added.length > 0) lines.splice(Number(hasOwnTable), 0, ...(hasOwnTable ? added : ['[servers]', ...added]))
    return lines.join('\n').trimEnd()
  }
  return { kind: 'velocity', servers, unsupported: [], first, ports: portsOf([file.data.bind]), block }
}

/** The parser keeps no positions. So this numbers each string that is a value, and sees where the numbers land. */
function stringFinder(text: string): (key: KeyPath) => Edit {
  const isValue = (at: number): boolean =>
    text
      .slice(text.lastIndexOf('\n', at) + 1, at)
      .trimEnd()
      .endsWith('=')
  const values = [...text.matchAll(COMMENT_OR_STRING)]
    .filter((match) => !match[0].startsWith('#') && isValue(match.index))
    .map((match, number) => ({ start: match.index, end: match.index + match[0].length, text: `${number}` }))
  const numbered = parse(applyEdits(text, values))
  return (key) => values[valueAt(numbered, key) as number] as Edit
}

/** From the first header of a servers table to the end of the last one. */
function serversLines(lines: string[]): string[] {
  const last = lines.findLastIndex((line) => SERVERS_HEADER.test(line))
  const next = lines.findIndex((line, index) => index > last && HEADER.test(line))
  return lines.slice(
    lines.findIndex((line) => SERVERS_HEADER.test(line)),
    next < 0 ? undefined : next,
  )
}
